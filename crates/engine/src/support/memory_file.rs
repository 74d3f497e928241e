//! The files in memory that stand in for masked ones.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};

use reins_sys::file::fd_path;
use rustix::fs::{MemfdFlags, Mode, OFlags, Timespec, Timestamps};

/// A file in memory with the mode and times of `model`, open for reading only.
pub fn memory_file(content: &[u8], model: &impl AsFd) -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("masked", MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    let stat = rustix::fs::fstat(model)?;
    let modified = Timespec { tv_sec: stat.st_mtime as _, tv_nsec: stat.st_mtime_nsec as _ };
    rustix::fs::futimens(
        &file,
        &Timestamps { last_access: modified, last_modification: modified },
    )?;
    let reader = File::open(fd_path(&file))?;
    rustix::fs::fchmod(&file, Mode::from_raw_mode(stat.st_mode & 0o777))?;
    Ok(reader)
}

/// Opens such a file again, as the run asked to open the real one.
pub fn reopen(file: &File, flags: OFlags) -> io::Result<OwnedFd> {
    let kept = OFlags::ACCMODE | OFlags::APPEND | OFlags::TRUNC | OFlags::NONBLOCK;
    Ok(rustix::fs::open(fd_path(file), flags & kept | OFlags::CLOEXEC, Mode::empty())?)
}
