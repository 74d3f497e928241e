//! Calls aimed at processes. Their targets are in registers, so allowed ones can continue.

use std::sync::atomic::Ordering;

use reins_model::Intrusion;
use reins_sys::{LogError, signal};
use rustix::io::{Errno, Result};

use crate::backend::Reply;
use crate::guard::Call;
use crate::tree::Stat;

/// Continues a call whose target is in the run or does not exist.
pub fn check_target(call: &Call<'_>, pid: i32, how: Intrusion) -> Result<Reply> {
    if pid <= 0 || call.is_in_run(pid) {
        return Ok(Reply::Continue);
    }
    Err(if Stat::of(pid).is_some() { call.refuse_intrusion(pid, how) } else { Errno::SRCH })
}

/// `setpriority` and `ioprio_set`, which can also name a group or a user.
pub fn set_priority(call: &Call<'_>, names_a_process: bool) -> Result<Reply> {
    if names_a_process {
        check_target(call, call.int(1), Intrusion::Adjust)
    } else {
        Err(call.refuse_intrusion(-call.int(1).saturating_abs(), Intrusion::Adjust))
    }
}

pub fn kill(call: &Call<'_>) -> Result<Reply> {
    let target = call.int(0);
    let number = call.int(1);
    // Landlock would keep a shell and the rest of the run from signalling each other.
    let is_performed =
        call.context.has_shells.load(Ordering::SeqCst) && !call.context.traps.isolated;
    if target > 0 && is_performed && target != call.pid() && call.is_in_run(target) {
        return call.as_caller(|| signal::send(target, number)).map(|()| Reply::Value(0));
    }
    if target > 0 {
        return check_target(call, target, Intrusion::Signal);
    }
    // In a pid namespace, only the first process group can hold an outsider.
    if call.context.traps.landlock_scopes_signals() || call.context.traps.isolated && target != 0 {
        return Ok(Reply::Continue);
    }
    // The kernel would reach the outsiders in the group as well.
    let group = if target == 0 {
        Stat::of(call.pid()).ok_or(Errno::SRCH)?.group
    } else {
        target.saturating_neg()
    };
    let is_target = |pid: &i32| {
        if target == -1 {
            *pid != call.pid()
        } else {
            Stat::of(*pid).is_some_and(|stat| stat.group == group)
        }
    };
    let members: Vec<_> = call.context.tree.members().into_iter().filter(is_target).collect();
    if members.is_empty() {
        return Err(signal::send(target, 0)
            .err()
            .unwrap_or_else(|| call.refuse_intrusion(target, Intrusion::Signal)));
    }
    call.as_caller(|| {
        members.iter().map(|&pid| signal::send(pid, number)).fold(Err(Errno::SRCH), Result::or)
    })?;
    Ok(Reply::Value(0))
}

/// `pidfd_send_signal`, where Landlock does not confine signals.
pub fn signal_by_descriptor(call: &Call<'_>) -> Result<Reply> {
    use std::os::fd::AsRawFd;
    let pidfd = call.descriptor(0)?;
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()))
        .map_err(|_| Errno::BADF)?;
    let pid: i32 = info
        .lines()
        .find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok())
        .ok_or(Errno::BADF)?;
    match pid {
        ..=0 => Err(Errno::SRCH),
        _ if call.context.tree.contains(pid) => {
            call.as_caller(|| signal::send(pid, call.int(1))).map(|()| Reply::Value(0))
        }
        _ => Err(call.refuse_intrusion(pid, Intrusion::Signal)),
    }
}

/// `F_SETOWN`, where Landlock does not confine signals.
pub fn set_owner(call: &Call<'_>) -> Result<Reply> {
    match call.int(2) {
        group @ ..0 => Err(call.refuse_intrusion(group, Intrusion::Signal)),
        pid => check_target(call, pid, Intrusion::Signal),
    }
}

/// A call that waits to be received can be interrupted, though the real one cannot. Without
/// `SA_RESTART`, every child that exits could fail its parent's `mkdir` with `EINTR`.
pub fn restart_after_sigchld(call: &Call<'_>) -> Result<Reply> {
    const IGNORE: u64 = 1;
    if let Ok([handler, flags]) = call.caller.read_words(call.args[1])
        && handler > IGNORE
        && flags & libc::SA_RESTART as u64 == 0
        && call.check_waiting().is_ok()
    {
        let flags = flags | libc::SA_RESTART as u64;
        call.caller.write(call.args[1] + 8, &flags.to_ne_bytes()).log_error("add SA_RESTART");
    }
    Ok(Reply::Continue)
}

pub fn note_identity_change(call: &Call<'_>) -> Result<Reply> {
    call.context.identities_may_differ.store(true, Ordering::SeqCst);
    Ok(Reply::Continue)
}

pub fn note_root(call: &Call<'_>) -> Result<Reply> {
    call.context.roots_may_differ.store(true, Ordering::SeqCst);
    Ok(Reply::Continue)
}
