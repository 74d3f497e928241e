//! Namespaces and mount attributes.

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::Result;

use crate::checked;

/// Moves this process, which must have one thread, into a new user namespace and, with `ipc`, a
/// new one for System V objects and message queues.
pub fn enter_own_user(ipc: bool) -> Result<()> {
    // SAFETY: neither flag changes which memory or descriptors are shared.
    checked(unsafe {
        libc::unshare(libc::CLONE_NEWUSER | if ipc { libc::CLONE_NEWIPC } else { 0 })
    })
    .map(drop)
}

/// Makes a mount and all that are under it read-only.
pub fn make_read_only(tree: BorrowedFd<'_>) -> Result<()> {
    const READ_ONLY: [u64; 4] = [1, 0, 0, 0];
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: the kernel reads an empty string and a `mount_attr`, which is four words.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &READ_ONLY,
            size_of_val(&READ_ONLY),
        )
    })
    .map(drop)
}
