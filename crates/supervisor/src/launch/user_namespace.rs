//! The user namespace in which a run's mounts can be made without privileges.

use std::fs;
use std::io::{self, Read, Write};

use reins_sys::{LogError, namespace};
use rustix::process::{WaitOptions, getegid, geteuid, waitpid};
use rustix::thread::{CapabilitySet, capabilities};

/// What to do where user namespaces are refused.
pub const NAMESPACE_ADVICE: &str = "--isolate and --stage need user namespaces and Linux 5.12. \
    On Ubuntu, install reins's .deb for its AppArmor profile; \
    in a container, allow them in its seccomp profile; \
    elsewhere, check the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone";

/// Which users and groups exist in the namespace. Each keeps the id that it has outside.
#[derive(Clone, Copy, PartialEq)]
pub enum IdMap {
    /// The process's own, which is all that a plain user may map.
    Own,
    /// All of them, so that root can still work on other users' files.
    All,
}

/// Moves this process, which must have one thread, into a new user namespace.
pub fn enter(is_isolated: bool) -> io::Result<IdMap> {
    let needed = CapabilitySet::SETUID | CapabilitySet::SETGID;
    if geteuid().is_root() && capabilities(None)?.effective.contains(needed) {
        enter_with_all_ids(is_isolated)?;
        return Ok(IdMap::All);
    }
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    namespace::enter_own_user(is_isolated)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    Ok(IdMap::Own)
}

/// Only a process that stays outside the namespace may map more than one id, so a child does it.
fn enter_with_all_ids(is_isolated: bool) -> io::Result<()> {
    let pid = std::process::id();
    let (mut entered, mut announce) = io::pipe()?;
    let (mut failure, mut report) = io::pipe()?;
    let child = reins_sys::process::fork(|| {
        let mapped = entered.read_exact(&mut [0]).and_then(|()| write_identity_maps(pid));
        match mapped {
            Ok(()) => 0,
            Err(error) => i32::from(write!(report, "{error}").is_ok()),
        }
    })?;
    drop(report);
    let outcome = namespace::enter_own_user(is_isolated);
    announce.write_all(&[0])?;
    let mut cause = String::new();
    failure.read_to_string(&mut cause)?;
    // With SIGCHLD ignored there is nothing to reap.
    waitpid(Some(child), WaitOptions::empty()).log_error("reap a child");
    outcome?;
    if cause.is_empty() { Ok(()) } else { Err(io::Error::other(cause)) }
}

/// Maps each range of ids that exists here to itself in the namespace of process `pid`.
fn write_identity_maps(pid: u32) -> io::Result<()> {
    for file in ["uid_map", "gid_map"] {
        let mut map = String::new();
        for line in fs::read_to_string(format!("/proc/self/{file}"))?.lines() {
            if let [first, _, count] = line.split_whitespace().collect::<Vec<_>>()[..] {
                map += &format!("{first} {first} {count}\n");
            }
        }
        fs::write(format!("/proc/{pid}/{file}"), map)?;
    }
    Ok(())
}
