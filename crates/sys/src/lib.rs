//! Thin safe wrappers over the kernel calls that rustix lacks. All of reins's `unsafe` is here.

pub mod file;
pub mod ipc;
mod log_error;
pub mod memory;
pub mod namespace;
pub mod process;
pub mod ptrace;
pub mod seccomp;
pub mod signal;
pub mod socket;

use std::os::fd::{FromRawFd, OwnedFd};

use rustix::io::{Errno, Result};

#[doc(hidden)]
pub use log_error::LogError;

/// Turns the C convention of -1 and `errno` into a `Result`.
fn checked(returned: impl TryInto<i64>) -> Result<i64> {
    match returned.try_into() {
        Ok(-1) | Err(_) => Err(last_errno()),
        Ok(value) => Ok(value),
    }
}

fn last_errno() -> Errno {
    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)
}

/// # Safety
/// `returned` must come from a call that yields a new descriptor or -1.
unsafe fn new_descriptor(returned: impl TryInto<i64>) -> Result<OwnedFd> {
    // SAFETY: the descriptor is new, so nothing else owns it.
    checked(returned).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}
