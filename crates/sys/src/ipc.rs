//! System V and POSIX message objects.

use std::ffi::CStr;
use std::os::fd::OwnedFd;

use rustix::io::Result;

use crate::{checked, new_descriptor};

/// A kind of System V object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Shared memory.
    Memory,
    /// A set of semaphores.
    Semaphores,
    /// A message queue.
    Queue,
}

/// Finds or creates an object and returns its id. A queue has no `size`.
pub fn get(kind: Kind, key: i32, size: u64, flags: i32) -> Result<i64> {
    // SAFETY: none of these calls takes a pointer.
    checked(unsafe {
        match kind {
            Kind::Memory => libc::shmget(key, size as usize, flags),
            Kind::Semaphores => libc::semget(key, size as i32, flags),
            Kind::Queue => libc::msgget(key, flags),
        }
    })
}

/// Opens a POSIX message queue. `attributes` is a raw `mq_attr`.
pub fn open_queue(
    name: &CStr,
    flags: i32,
    mode: u32,
    attributes: Option<&[u8; 64]>,
) -> Result<OwnedFd> {
    let attributes = attributes.map_or(std::ptr::null(), |bytes| bytes.as_ptr());
    // SAFETY: the kernel reads a C string and at most 64 bytes, and returns a new descriptor.
    unsafe {
        new_descriptor(libc::syscall(libc::SYS_mq_open, name.as_ptr(), flags, mode, attributes))
    }
}
