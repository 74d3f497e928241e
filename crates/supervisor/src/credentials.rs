//! A supervisor that runs as root must not lend its rights to a caller that gave them up.

use std::cell::Cell;
use std::sync::atomic::Ordering;

use rustix::io::{Errno, Result};
use rustix::process::{Gid, Uid, getegid, geteuid, getgroups};
use rustix::thread::{
    CapabilitySet, capabilities, set_capabilities, set_thread_groups, set_thread_res_gid,
    set_thread_res_uid,
};

use crate::Call;

/// What a root run keeps: enough to own its files and change user, as in a container.
const KEPT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::SETFCAP)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::LEASE)
    .union(CapabilitySet::SYS_PTRACE);

/// Gives up the other capabilities. Returns whether any is left.
pub fn drop_dangerous_capabilities() -> Result<bool> {
    let mut sets = capabilities(None)?;
    if sets.permitted.is_empty() {
        return Ok(false);
    }
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        *set &= KEPT;
    }
    // Under no_new_privs, exec cannot bring back what is no longer permitted.
    set_capabilities(None, sets).map(|()| true)
}

/// In a user namespace of the run's own. The supervisor keeps what it takes to enter the run's view.
pub fn drop_namespace_capabilities(is_supervisor: bool) -> Result<()> {
    let kept = if is_supervisor { CapabilitySet::SYS_CHROOT } else { CapabilitySet::empty() };
    set_capabilities(
        None,
        rustix::thread::CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable: CapabilitySet::empty(),
        },
    )
}

#[derive(PartialEq)]
struct Credentials {
    user: Uid,
    group: Gid,
    groups: Vec<Gid>,
    capabilities: CapabilitySet,
}

impl Credentials {
    fn own() -> Result<Self> {
        Ok(Self {
            user: geteuid(),
            group: getegid(),
            groups: getgroups()?,
            capabilities: capabilities(None)?.effective,
        })
    }

    /// Changes this thread alone. The real and saved ids stay, which leaves a way back.
    fn assume(&self) -> Result<()> {
        let mut sets = capabilities(None)?;
        sets.effective = sets.permitted;
        set_capabilities(None, sets)?;
        if getgroups()? != self.groups {
            set_thread_groups(&self.groups)?;
        }
        set_thread_res_gid(None, self.group, None)?;
        set_thread_res_uid(None, self.user, None)?;
        // Reaching the caller's descriptors takes SYS_PTRACE. Landlock confines it to the run.
        sets.effective = sets.permitted & (self.capabilities | CapabilitySet::SYS_PTRACE);
        set_capabilities(None, sets)
    }
}

impl Call<'_> {
    pub(crate) fn shares_user_namespace(&self) -> bool {
        self.caller.link(self.run, "ns/user").ok() == std::fs::read_link("/proc/self/ns/user").ok()
    }

    fn credentials(&self) -> Result<Credentials> {
        const FOR_FILES: usize = 3;
        let status = self.caller.status(self.run)?;
        let id =
            |name| status.numbers(name, 10).nth(FOR_FILES).map(|id| id as u32).ok_or(Errno::PERM);
        let capabilities =
            status.number("CapEff", 16).filter(|_| self.shares_user_namespace()).unwrap_or(0);
        Ok(Credentials {
            user: Uid::from_raw(id("Uid")?),
            group: Gid::from_raw(id("Gid")?),
            groups: status.numbers("Groups", 10).map(|id| Gid::from_raw(id as u32)).collect(),
            capabilities: CapabilitySet::from_bits_retain(capabilities),
        })
    }

    /// The user that the caller acts as.
    pub(crate) fn user(&self) -> Result<Uid> {
        match self.run.credentials_may_differ.load(Ordering::Relaxed) {
            true => self.as_caller(|| Ok(geteuid())),
            false => Ok(self.run.user),
        }
    }

    /// Runs `perform` with the caller's rights.
    pub(crate) fn as_caller<T>(&self, perform: impl FnOnce() -> Result<T>) -> Result<T> {
        thread_local!(static IS_ACTING: Cell<bool> = const { Cell::new(false) });
        if !self.run.credentials_may_differ.load(Ordering::Relaxed) || IS_ACTING.get() {
            return perform();
        }
        let (own, callers) = (Credentials::own()?, self.credentials()?);
        if own == callers {
            return perform();
        }
        IS_ACTING.set(true);
        let outcome = callers.assume().and_then(|()| perform());
        IS_ACTING.set(false);
        own.assume().and(outcome)
    }
}
