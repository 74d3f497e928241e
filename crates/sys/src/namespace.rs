//! Namespaces and mount attributes.

use std::ffi::CString;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use std::os::unix::ffi::OsStrExt;

use rustix::fs::{Mode, OFlags};
use rustix::io::{DupFlags, Errno, Result};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::{LogError, checked};

/// Moves this process, which must have one thread, into a new user namespace and, with `ipc`, a
/// new one for System V objects and message queues.
pub fn enter_own_user(ipc: bool) -> Result<()> {
    // SAFETY: neither flag changes which memory or descriptors are shared.
    checked(unsafe {
        libc::unshare(libc::CLONE_NEWUSER | if ipc { libc::CLONE_NEWIPC } else { 0 })
    })
    .map(drop)
}

/// Opens an `O_PATH` descriptor's file as a member of another user namespace would.
///
/// A process with threads cannot enter one, so a short-lived copy that shares the descriptors does.
pub fn reopen_within(
    user: BorrowedFd<'_>,
    pinned: BorrowedFd<'_>,
    flags: OFlags,
) -> Result<OwnedFd> {
    let mut file = rustix::io::fcntl_dupfd_cloexec(pinned, 0)?;
    let path = CString::new(crate::file::fd_path(&file).as_os_str().as_bytes())
        .map_err(|_| Errno::INVAL)?;
    let sharing = libc::CLONE_FILES | libc::CLONE_VFORK;
    // SAFETY: the copy has memory of its own, and makes only system calls, which take no lock.
    // This thread waits for it, so nothing else uses `file` while it is replaced.
    let copy = checked(unsafe {
        libc::syscall(libc::SYS_clone, sharing, 0usize, 0usize, 0usize, 0usize)
    })?;
    if copy == 0 {
        let replaced = move_into_link_name_space(user, Some(LinkNameSpaceType::User))
            .and_then(|()| rustix::fs::open(&*path, flags | OFlags::CLOEXEC, Mode::empty()))
            .and_then(|opened| rustix::io::dup3(opened, &mut file, DupFlags::CLOEXEC));
        crate::process::exit_now(replaced.is_err().into());
    }
    // SAFETY: with no place given for the status, the call writes no memory.
    let reap =
        || checked(unsafe { libc::waitpid(copy as i32, std::ptr::null_mut(), libc::__WALL) });
    rustix::io::retry_on_intr(reap).log_error("reap a child");
    // If the copy failed, this is still the descriptor that it was given.
    if rustix::fs::fcntl_getfl(&file)?.contains(OFlags::PATH) {
        return Err(Errno::ACCESS);
    }
    Ok(file)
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
