//! Calls aimed at processes. Their targets are in registers, so allowed ones can continue.

use std::sync::atomic::Ordering;

use reins_model::{Evidence, Intrusion, Role};
use reins_sys::LogError;
use rustix::io::{Errno, Result};

use crate::backend::Reply;
use crate::guard::Call;
use crate::tree::Stat;

/// Continues a call whose target does not exist, or is in the run and has no more authority.
pub fn check_target(call: &Call<'_>, pid: i32, how: Intrusion) -> Result<Reply> {
    if pid <= 0 {
        return Ok(Reply::Continue);
    }
    if call.is_in_run(pid) {
        return call.check_authority(pid, how).map(|()| Reply::Continue);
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

/// Whether no process of the run has more authority than the caller.
pub fn reaches_all(call: &Call<'_>) -> bool {
    call.context.tree.marks.are_unused() || call.principal().role == Role::Agent
}

/// `pidfd_getfd`. Another thread could swap its pidfd, so no process may be out of the caller's reach.
pub fn copy_descriptor(call: &Call<'_>) -> Result<Reply> {
    if reaches_all(call) && call.context.traps.landlock_abi > 0 {
        Ok(Reply::Continue)
    } else {
        Err(Errno::PERM)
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
