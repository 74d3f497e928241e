//! A supervisor that runs as root must not lend its rights to a caller that gave them up.

use std::cell::Cell;
use std::sync::atomic::Ordering;

use reins_sys::LogError;
use rustix::io::{Errno, Result};
use rustix::process::{Gid, Uid, getegid, geteuid, getgroups};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_thread_groups,
    set_thread_res_gid, set_thread_res_uid,
};
use scopeguard::defer;

use crate::guard::Call;

/// What a root run keeps: enough to own its files and change user, as in a container.
pub const KEPT_BY_ROOT: CapabilitySet = CapabilitySet::CHOWN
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
        *set &= KEPT_BY_ROOT;
    }
    // Under no_new_privs, exec cannot bring back what is no longer permitted.
    set_capabilities(None, sets).map(|()| true)
}

/// Gives up the capabilities that came with a new user namespace, except for `kept`.
pub fn keep_only(kept: CapabilitySet) -> Result<()> {
    let inheritable = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })
}

/// The ids and capabilities that the kernel checks a call against.
#[derive(PartialEq)]
struct Identity {
    user: Uid,
    group: Gid,
    groups: Vec<Gid>,
    capabilities: CapabilitySet,
}

impl Identity {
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
        self.caller.link(self.context, "ns/user").ok()
            == std::fs::read_link("/proc/self/ns/user").ok()
    }

    fn identity(&self) -> Result<Identity> {
        // The status lists the real, effective, saved and filesystem ids.
        const FILESYSTEM_ID: usize = 3;
        let status = self.caller.status(self.context)?;
        let id = |name| {
            status.numbers(name, 10).nth(FILESYSTEM_ID).map(|id| id as u32).ok_or(Errno::PERM)
        };
        // Capabilities in a nested user namespace mean nothing in this one.
        let capabilities =
            if self.shares_user_namespace() { status.number("CapEff", 16).unwrap_or(0) } else { 0 };
        Ok(Identity {
            user: Uid::from_raw(id("Uid")?),
            group: Gid::from_raw(id("Gid")?),
            groups: status.numbers("Groups", 10).map(|id| Gid::from_raw(id as u32)).collect(),
            capabilities: CapabilitySet::from_bits_retain(capabilities),
        })
    }

    /// The user that the caller acts as.
    pub(crate) fn user(&self) -> Result<Uid> {
        if self.context.identities_may_differ.load(Ordering::Relaxed) {
            return self.as_caller(|| Ok(geteuid()));
        }
        Ok(self.context.user)
    }

    /// Runs `perform` with the caller's rights.
    pub(crate) fn as_caller<T>(&self, perform: impl FnOnce() -> Result<T>) -> Result<T> {
        thread_local!(static IS_ACTING: Cell<bool> = const { Cell::new(false) });
        if !self.context.identities_may_differ.load(Ordering::Relaxed) || IS_ACTING.get() {
            return perform();
        }
        let own = Identity::own()?;
        let callers = self.identity()?;
        if own == callers {
            return perform();
        }
        IS_ACTING.set(true);
        // This runs after a panic too, since the worker goes on to serve other callers.
        defer! {
            IS_ACTING.set(false);
            if own.assume().report_error("take back the supervisor's own identity").is_none() {
                std::process::abort();
            }
        }
        callers.assume().and_then(|()| perform())
    }
}
