//! The seam between the code that handles calls and the way in which they are caught.

use std::ffi::OsString;
use std::os::fd::OwnedFd;

use reins_sys::LogError;
use reins_sys::seccomp::Notification;
use rustix::io::{Errno, Result};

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

    /// Puts `file` in the place of a waiting caller's descriptor.
    fn replace_fd(&self, id: u64, number: i32, file: OwnedFd) -> Result<()>;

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

/// A caller that a backend holds stopped in its call.
pub trait HeldCaller {
    /// Whether the caller still waits, which also proves that its thread id is still its own.
    fn is_waiting(&self) -> bool;

    /// Says that this call will take long, so that another worker serves the others meanwhile.
    fn release_worker(&self);

    /// Says that this call or the next may well block, so that it is noticed soon if one does.
    fn expect_blocking(&self);

    /// From now on, a signal for the caller interrupts the system call made on its behalf.
    fn allow_interruption(&self);

    /// Ends [`HeldCaller::allow_interruption`].
    fn forbid_interruption(&self);

    /// Puts `file` in the place of one of the caller's descriptors.
    fn replace_fd(&self, number: i32, file: OwnedFd) -> Result<()>;

    /// False for held datagrams, whose sender has already gone on.
    fn is_a_thread(&self) -> bool;
}

/// How a trapped call ends.
pub enum Reply {
    Value(i64),
    /// Let the kernel do it. Only where no change of memory, descriptor or symlink can do harm.
    Continue,
    Descriptor(Handover),
    /// Make the caller perform these calls instead, and succeed. Only the ptrace backend can.
    Inject(Vec<(u32, [u64; 6])>),
}

/// A descriptor to install in the caller.
pub struct Handover {
    pub file: OwnedFd,
    pub close_on_exec: bool,
    /// Whether the supervisor's copy must be gone before the caller runs on: while it is open,
    /// the file cannot be executed, and its locks and end of file come late.
    pub must_close_first: bool,
    pub created: Option<Created>,
}

/// A file that was created in order to be handed over.
pub struct Created {
    pub directory: OwnedFd,
    pub name: OsString,
}

impl Created {
    /// Removes the file if the caller had no room for its descriptor, as `open` would not have
    /// created it.
    pub fn remove_if_refused(self, installed: Result<i64>) {
        if installed == Err(Errno::MFILE) {
            rustix::fs::unlinkat(self.directory, self.name, rustix::fs::AtFlags::empty())
                .log_error("remove a file that could not be handed over");
        }
    }
}

/// The kernel's `ERESTARTSYS`. A caller that is answered with it handles its pending signal and
/// then makes the call again.
pub const RESTART: rustix::io::Errno = rustix::io::Errno::from_raw_os_error(512);

/// Not a real errno, and never reaches a caller: it makes the supervisor resolve and judge the call
/// again. [`Permit::begin`](crate::Permit::begin) returns it if the files may be others by now.
pub const STALE: Errno = Errno::from_raw_os_error(513);
