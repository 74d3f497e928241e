//! How trapped calls reach the supervisor, and answers get back. Two transports share one pool of
//! workers, and everything behind it.

mod notify;
mod pool;
mod ptrace;
mod tether;
mod watchdog;

use std::os::fd::OwnedFd;

pub use notify::Notify;
pub use pool::Pool;
pub use ptrace::{Channel, Ptrace, close_range};
use reins_sys::seccomp::Notification;
use rustix::io::{Errno, Result};

use crate::call::Reply;

/// A way to catch calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// Seccomp's notifications: the fast one, from Linux 5.19.
    Notify,
    /// Seccomp and ptrace.
    Ptrace,
}

impl Backend {
    /// Its name in `--backend`.
    pub fn as_str(self) -> &'static str {
        ["notify", "ptrace"][self as usize]
    }
}

pub trait Transport: Send + Sync {
    /// Waits for the next call. `None` once there can be no more.
    fn receive(&self) -> Option<Notification>;

    fn is_waiting(&self, id: u64) -> bool;

    /// Ends a call. `is_alone` while no other thread is making calls.
    fn answer(&self, call: &Notification, reply: Result<Reply>, is_alone: bool);

    /// Hears whether one thread makes all the calls now.
    fn set_alone(&self, _is_alone: bool) {}

    /// A copy of a waiting thread's descriptor, for where `pidfd_getfd` cannot take one.
    fn borrow(&self, _tid: i32, _number: i32) -> Result<OwnedFd> {
        Err(Errno::PERM)
    }
}
