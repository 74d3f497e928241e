//! How trapped calls reach the supervisor, and answers get back. Two backends share one pool of
//! workers, and everything behind it.

mod cpu_pin;
mod notify;
mod pool;
mod ptrace;
mod watchdog;

use std::os::fd::OwnedFd;

pub use notify::Notify;
pub use pool::Pool;
pub use ptrace::{Channel, Ptrace, close_range};
use reins_sys::seccomp::Notification;
use rustix::io::{Errno, Result};

use crate::call::Reply;

/// The signal that lets a process go on after [`Backend::adopt`].
pub const ADOPTED: i32 = libc::SIGUSR1;

/// A way to catch calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    /// Seccomp's notifications: the fast one, from Linux 5.19.
    Notify,
    /// Seccomp and ptrace.
    Ptrace,
}

impl BackendKind {
    /// Its name in `--backend`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Notify => "notify",
            Self::Ptrace => "ptrace",
        }
    }
}

/// How many threads are making calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    Serial,
    Parallel,
}

/// Delivers trapped calls, and carries their answers back.
pub trait Backend: Send + Sync {
    /// Waits for the next call. `None` once there can be no more.
    fn receive(&self) -> Option<Notification>;

    fn is_waiting(&self, id: u64) -> bool;

    /// Ends a call.
    fn answer(&self, call: &Notification, reply: Result<Reply>);

    /// Takes on a process that has joined the run with a filter of its own, and then sends it
    /// [`ADOPTED`]. Returns false if each filter needs a backend of its own.
    fn adopt(&self, _pid: i32) -> bool {
        false
    }

    /// Called when the load changes.
    fn set_load(&self, _load: Load) {}

    /// A copy of a waiting thread's descriptor, for where `pidfd_getfd` cannot take one.
    fn copy_fd(&self, _tid: i32, _number: i32) -> Result<OwnedFd> {
        Err(Errno::PERM)
    }
}
