//! Thin safe wrappers over the kernel calls that rustix lacks. All of reins's `unsafe` is here.
//!
//! There is a module for each area of the kernel: [`seccomp`] installs a filter and answers its
//! notifications, [`ptrace`] traces threads, [`memory`] reads another process, [`process`] and
//! [`namespace`] start and confine processes, [`signal`] turns signals into input for an event
//! loop, and [`file`](mod@file), [`socket`] and [`ipc`] make calls with arguments copied from
//! another process. Errors are rustix's [`Errno`], and each `unsafe` block says why it is sound.
//!
//! ```
//! let root = std::fs::File::open("/")?;
//! let link = reins_sys::file::fd_path(&root);
//! assert_eq!(std::fs::read_link(link)?, std::path::Path::new("/"));
//! # Ok::<(), std::io::Error>(())
//! ```

pub mod file;
pub mod ipc;
pub mod lines;
mod log_error;
pub mod memory;
pub mod namespace;
pub mod process;
pub mod ptrace;
pub mod seccomp;
mod sha256;
pub mod signal;
pub mod socket;

use std::os::fd::{FromRawFd, OwnedFd};

use rustix::io::{Errno, Result};

pub use log_error::LogError;
pub use sha256::Sha256;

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
