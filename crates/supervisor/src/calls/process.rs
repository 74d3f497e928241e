//! Calls aimed at processes. Their targets are in registers, so allowed ones can continue.

use std::sync::atomic::Ordering;

use reins_policy::Intrusion;
use reins_sys::signal;
use rustix::io::{Errno, Result};

use crate::Call;
use crate::call::Reply;
use crate::tree::Stat;

/// Continues a call whose target is in the run or does not exist.
pub fn aimed_at(call: &Call<'_>, pid: i32, how: Intrusion) -> Result<Reply> {
    if pid <= 0 || call.is_fellow(pid) {
        return Ok(Reply::Continue);
    }
    Err(if Stat::of(pid).is_some() { call.intrude(pid, how) } else { Errno::SRCH })
}

/// `setpriority` and `ioprio_set`, which can also name a group or a user.
pub fn prioritise(call: &Call<'_>, names_a_process: bool) -> Result<Reply> {
    if names_a_process {
        aimed_at(call, call.int(1), Intrusion::Adjust)
    } else {
        Err(call.intrude(-call.int(1).saturating_abs(), Intrusion::Adjust))
    }
}

pub fn kill(call: &Call<'_>) -> Result<Reply> {
    let (target, number) = (call.int(0), call.int(1));
    if target > 0 {
        return aimed_at(call, target, Intrusion::Signal);
    }
    // Where the run has numbers of its own, only its first group can hold an outsider.
    if call.run.traps.landlock_scopes_signals() || call.run.traps.isolated && target != 0 {
        return Ok(Reply::Continue);
    }
    // The kernel would reach the outsiders in the group as well.
    let group = if target == 0 {
        Stat::of(call.pid()).ok_or(Errno::SRCH)?.group
    } else {
        target.saturating_neg()
    };
    let is_aimed_at = |pid: &i32| {
        if target == -1 {
            *pid != call.pid()
        } else {
            Stat::of(*pid).is_some_and(|stat| stat.group == group)
        }
    };
    let members: Vec<_> = call.run.tree.members().into_iter().filter(is_aimed_at).collect();
    if members.is_empty() {
        return Err(signal::send(target, 0)
            .err()
            .unwrap_or_else(|| call.intrude(target, Intrusion::Signal)));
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
        _ if call.run.tree.contains(pid) => {
            call.as_caller(|| signal::send(pid, call.int(1))).map(|()| Reply::Value(0))
        }
        _ => Err(call.intrude(pid, Intrusion::Signal)),
    }
}

/// `F_SETOWN`, where Landlock does not confine signals.
pub fn set_owner(call: &Call<'_>) -> Result<Reply> {
    match call.int(2) {
        group @ ..0 => Err(call.intrude(group, Intrusion::Signal)),
        pid => aimed_at(call, pid, Intrusion::Signal),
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
        let _ =
            call.caller.write(call.args[1] + 8, &(flags | libc::SA_RESTART as u64).to_ne_bytes());
    }
    Ok(Reply::Continue)
}

pub fn note_credentials(call: &Call<'_>) -> Result<Reply> {
    call.run.credentials_may_differ.store(true, Ordering::SeqCst);
    Ok(Reply::Continue)
}

pub fn note_root(call: &Call<'_>) -> Result<Reply> {
    call.run.roots_may_differ.store(true, Ordering::SeqCst);
    Ok(Reply::Continue)
}

pub fn refuse_mount(call: &Call<'_>) -> Result<Reply> {
    Err(call.refuse(
        "mount",
        "a filesystem",
        "a run cannot mount; turn off the agent's own sandbox, or do this outside reins",
    ))
}
