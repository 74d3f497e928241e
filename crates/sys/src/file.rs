//! File calls that rustix lacks.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::io::{Errno, Result};

use crate::{checked, new_descriptor};

/// The path under `/proc/self/fd` that leads to an open file, whatever its name is now.
pub fn fd_path(file: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// Replaces a file's content in place. If there is no room for it, the old content stays whole.
pub fn overwrite(file: &File, content: &[u8]) -> io::Result<()> {
    let old_length = file.metadata()?.len();
    let (head, tail) = content.split_at(content.len().min(old_length as usize));
    // Only the part past the old end needs new room, so that is written first.
    if let Err(error) = file.write_all_at(tail, old_length) {
        file.set_len(old_length)?;
        return Err(error);
    }
    file.write_all_at(head, 0)?;
    file.set_len(content.len() as u64)
}

/// Opens a regular file to read it, without waiting on a FIFO or waking a device.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let pinned = File::options().read(true).custom_flags(libc::O_PATH).open(path)?;
    if !pinned.metadata()?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    File::open(fd_path(&pinned))
}

/// The content of a regular file of at most `limit` bytes.
pub fn read_small(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    read_up_to(&open_regular(path)?, limit)
}

/// The rest of an open file, unless that is over `limit` bytes.
pub fn read_up_to(file: &File, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("over {limit} bytes")));
    }
    Ok(bytes)
}

/// Whether any process has the file open for writing, or mapped so that it can write.
///
/// `file` must be open read-only. Fails on another user's file and on most network filesystems.
pub fn has_writers(file: BorrowedFd<'_>) -> Result<bool> {
    const F_SETSIG: i32 = 10;
    // SAFETY: neither request takes a pointer.
    let control =
        |request, value: i32| checked(unsafe { libc::fcntl(file.as_raw_fd(), request, value) });
    // A writer that arrives during the lease raises a signal, and the default one would kill.
    control(F_SETSIG, libc::SIGWINCH)?;
    match control(libc::F_SETLEASE, libc::F_RDLCK) {
        Ok(_) => control(libc::F_SETLEASE, libc::F_UNLCK).map(|_| false),
        Err(Errno::AGAIN) => Ok(true),
        Err(errno) => Err(errno),
    }
}

/// An `ioctl` that changes a file and only reads its argument.
#[derive(Clone, Copy, Debug)]
pub enum Setting {
    /// `FS_IOC_SETFLAGS`, as `chattr` uses.
    Flags([u8; 4]),
    /// `FS_IOC_FSSETXATTR`.
    Extended([u8; 28]),
    /// `FICLONERANGE`.
    CloneRange([u8; 32]),
}

/// Applies a [`Setting`].
pub fn set(file: BorrowedFd<'_>, setting: &Setting) -> Result<i64> {
    let (request, argument): (u32, &[u8]) = match setting {
        Setting::Flags(bytes) => (0x4008_6602, bytes),
        Setting::Extended(bytes) => (0x401c_5820, bytes),
        Setting::CloneRange(bytes) => (0x4020_940d, bytes),
    };
    let mut padded = [0u8; 32];
    padded[..argument.len()].copy_from_slice(argument);
    // SAFETY: each request reads at most 32 bytes and writes none.
    checked(unsafe { libc::ioctl(file.as_raw_fd(), request as _, padded.as_ptr()) })
}

/// Opens the terminal end of a pty, given its other end.
pub fn open_pty_peer(master: BorrowedFd<'_>, flags: i32) -> Result<OwnedFd> {
    let flags = flags | libc::O_NOCTTY | libc::O_CLOEXEC;
    // SAFETY: TIOCGPTPEER takes flags by value and returns a new descriptor.
    let peer = unsafe { new_descriptor(libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags)) };
    match peer {
        // Before Linux 4.13.
        Err(Errno::NOTTY | Errno::INVAL) => rustix::fs::open(
            rustix::pty::ptsname(master, Vec::new())?,
            rustix::fs::OFlags::from_bits_retain(flags as u32),
            rustix::fs::Mode::empty(),
        ),
        other => other,
    }
}

/// Gives this thread its own working directory and umask.
pub fn unshare_directories() -> Result<()> {
    // SAFETY: CLONE_FS leaves descriptors and memory shared.
    checked(unsafe { libc::unshare(libc::CLONE_FS) }).map(drop)
}
