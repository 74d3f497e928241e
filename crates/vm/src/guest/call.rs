//! One trapped call in the guest.

use std::fs;
use std::os::fd::OwnedFd;

use reins_sys::seccomp::{Listener, Notification};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

/// A call whose thread waits.
pub struct Call<'a> {
    pub listener: &'a Listener,
    pub notification: Notification,
}

impl Call<'_> {
    pub fn is_waiting(&self) -> bool {
        self.listener.is_waiting(self.notification.id)
    }

    /// The path of one of the calling thread's entries in `/proc`.
    pub fn entry(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.notification.tid)
    }

    /// The caller's process.
    pub fn pid(&self) -> Option<i32> {
        let status = fs::read(self.entry("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
    }

    /// A copy of one of the caller's descriptors.
    pub fn descriptor(&self, number: i32) -> Option<OwnedFd> {
        let process = pidfd_open(Pid::from_raw(self.pid()?)?, PidfdFlags::empty()).ok()?;
        pidfd_getfd(process, number, PidfdGetfdFlags::empty()).ok()
    }
}

/// How a call ends.
pub enum Outcome {
    Continue,
    Return(rustix::io::Result<i64>),
}
