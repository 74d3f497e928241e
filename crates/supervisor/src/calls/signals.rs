//! Signals. They reach only processes of the run that have no more authority than the sender.

use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering;

use reins_model::{Evidence, Intrusion};
use reins_sys::signal;
use rustix::io::{Errno, Result};

use super::process::check_target;
use crate::backend::Reply;
use crate::caller::Status;
use crate::guard::Call;
use crate::tree::Stat;

/// As the target of `kill`.
const EVERY_PROCESS: i32 = -1;
const OWN_GROUP: i32 = 0;

pub fn kill(call: &Call<'_>) -> Result<Reply> {
    let target = call.int(0);
    let number = call.int(1);
    if target <= 0 {
        return kill_group(call, target, number);
    }
    let reply = check_target(call, target, Intrusion::Signal)?;
    // Landlock would keep a shell and the rest of the run from signalling each other.
    let is_performed =
        call.context.has_shells.load(Ordering::SeqCst) && !call.context.traps.isolated;
    if is_performed && target != call.pid() {
        return call.as_caller(|| signal::send(target, number)).map(|()| Reply::Value(0));
    }
    Ok(reply)
}

/// `kill` with no signal. Landlock would refuse it for a process outside the run, and programs take
/// that to mean that the owner of a lock file has died.
pub fn exists(call: &Call<'_>) -> Result<Reply> {
    match call.int(0) {
        pid @ 1.. => call.as_caller(|| signal::send(pid, 0)).map(|()| Reply::Value(0)),
        _ => Ok(Reply::Continue),
    }
}

fn kill_group(call: &Call<'_>, target: i32, number: i32) -> Result<Reply> {
    let traps = call.context.traps;
    // In a pid namespace, only the first process group can hold an outsider.
    let spares_outsiders = traps.landlock_scopes_signals() || traps.isolated && target != OWN_GROUP;
    if spares_outsiders && call.context.tree.marks.are_unused() {
        return Ok(Reply::Continue);
    }
    let (reachable, superiors) = members_of(call, target)?;
    if spares_outsiders && superiors.is_empty() {
        return Ok(Reply::Continue);
    }
    if reachable.is_empty() {
        if superiors.is_empty() {
            signal::send(target, 0)?;
        }
        return Err(call.refuse_intrusion(target, Intrusion::Signal));
    }
    call.as_caller(|| {
        reachable.iter().map(|&pid| signal::send(pid, number)).fold(Err(Errno::SRCH), Result::or)
    })?;
    Ok(Reply::Value(0))
}

/// The run's processes in a target of `kill`: those that the caller may reach, and the others.
fn members_of(call: &Call<'_>, target: i32) -> Result<(Vec<i32>, Vec<i32>)> {
    let tree = &call.context.tree;
    let own_group = Stat::of(call.pid()).ok_or(Errno::SRCH)?.group;
    // The caller names a group as its own pid namespace does.
    let level = usize::from(call.context.traps.isolated);
    let named_group = |pid| Status::of(pid)?.numbers("NSpgid", 10).nth(level);
    let is_target = |&pid: &i32| match target {
        EVERY_PROCESS => pid != call.pid(),
        OWN_GROUP => Stat::of(pid).is_some_and(|stat| stat.group == own_group),
        _ => named_group(pid) == Some(target.unsigned_abs().into()),
    };
    let own = call.principal();
    let members = tree.members().into_iter().filter(is_target);
    Ok(members.partition(|&pid| own.may_reach(&tree.principal_of(pid))))
}

/// `pidfd_send_signal`. It is performed, since another thread could swap the descriptor.
pub fn signal_by_descriptor(call: &Call<'_>) -> Result<Reply> {
    let tree = &call.context.tree;
    if call.context.traps.landlock_scopes_signals() && tree.marks.are_unused() {
        return Ok(Reply::Continue);
    }
    let pidfd = call.descriptor(0)?;
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()));
    let info = info.map_err(|_| Errno::BADF)?;
    let pid = info.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok());
    let pid: i32 = pid.ok_or(Errno::BADF)?;
    if pid <= 0 {
        return Err(Errno::SRCH);
    }
    let is_superior = |other: std::sync::Arc<_>| !call.principal().may_reach(&other);
    if !tree.contains(pid) || tree.marks.principal_of(pid).is_some_and(is_superior) {
        return Err(call.refuse_intrusion(pid, Intrusion::Signal));
    }
    call.as_caller(|| signal::send(pid, call.int(1))).map(|()| Reply::Value(0))
}

/// `F_SETOWN`, by which the kernel signals a process or a group about a descriptor.
pub fn set_owner(call: &Call<'_>) -> Result<Reply> {
    let owner = call.int(2);
    if owner >= 0 {
        return check_target(call, owner, Intrusion::Signal);
    }
    let (_, superiors) = members_of(call, owner)?;
    if call.context.traps.landlock_scopes_signals() && superiors.is_empty() {
        return Ok(Reply::Continue);
    }
    Err(call.refuse_intrusion(owner, Intrusion::Signal))
}

/// `F_SETOWN_EX`. Its target is in memory, where another thread could change it.
pub fn set_owner_in_memory(call: &Call<'_>) -> Result<Reply> {
    let is_safe = call.context.traps.landlock_scopes_signals() && super::process::reaches_all(call);
    if is_safe { Ok(Reply::Continue) } else { Err(Errno::PERM) }
}
