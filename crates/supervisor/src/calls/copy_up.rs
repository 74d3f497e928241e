//! Lets a folder be renamed under a stage.
//!
//! Without privileges, overlayfs fails with `EXDEV` to rename a folder that its lower layer has.
//! `mv` then copies it, but git and most programs give up. So the folder is first replaced by an
//! equal one that only the upper layer has.

use std::ffi::{CStr, CString, OsStr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use reins_sys::LogError;
use rustix::fs::{self, AtFlags, Dir, Gid, Mode, OFlags, Stat, Timespec, Timestamps, Uid};
use rustix::io::{Errno, Result};

const TEMPORARY_NAME: &CStr = c".reins-moving";
/// Each level holds two descriptors and a stack frame.
const MAX_DEPTH: usize = 100;
/// The kernel's limit for a list of attributes, and for the value of one.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

/// A directory, and a name in it.
type Place<'a> = (BorrowedFd<'a>, &'a CStr);

/// Moves the whole folder `name` to the upper layer. If that fails, it holds what it did before.
pub fn folder(parent: BorrowedFd<'_>, name: &OsStr) -> Result<()> {
    let name = CString::new(name.as_bytes()).map_err(|_| Errno::INVAL)?;
    let original = (parent, name.as_c_str());
    let temporary = (parent, TEMPORARY_NAME);
    if fs::statat(parent, TEMPORARY_NAME, AtFlags::SYMLINK_NOFOLLOW).is_ok() {
        return Err(Errno::XDEV);
    }
    let outcome = move_tree(original, temporary, 0);
    outcome.and(move_tree(temporary, original, 0))
}

/// A folder that `to` has already is added to.
fn move_tree(from: Place<'_>, to: Place<'_>, depth: usize) -> Result<()> {
    match fs::renameat(from.0, from.1, to.0, to.1) {
        Err(Errno::XDEV | Errno::NOTEMPTY | Errno::ACCESS) if depth < MAX_DEPTH => {}
        other => return other,
    }
    let source = open_folder(from)?;
    let stat = fs::fstat(&source)?;
    let is_new = match fs::mkdirat(to.0, to.1, Mode::RWXU) {
        Err(Errno::EXIST) => false,
        other => other.map(|()| true)?,
    };
    let target = open_folder(to)?;
    let mode = Mode::from_raw_mode(stat.st_mode);
    if !mode.contains(Mode::RWXU) {
        fs::fchmod(&source, mode | Mode::RWXU)?;
    }
    for name in names_in(&source)? {
        move_tree((source.as_fd(), &name), (target.as_fd(), &name), depth + 1)?;
    }
    if is_new {
        copy_metadata(&source, &stat, &target)?;
    }
    fs::unlinkat(from.0, from.1, AtFlags::REMOVEDIR)
}

fn open_folder((parent, name): Place<'_>) -> Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat(parent, name, flags, Mode::empty())
}

fn names_in(folder: &OwnedFd) -> Result<Vec<CString>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(folder)? {
        names.push(entry?.file_name().to_owned());
    }
    names.retain(|name| !matches!(name.to_bytes(), b"." | b".."));
    Ok(names)
}

fn copy_metadata(source: &OwnedFd, stat: &Stat, target: &OwnedFd) -> Result<()> {
    let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
    let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
    let length = fs::flistxattr(source, &mut names[..])?;
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let length = fs::fgetxattr(source, name, &mut value[..])?;
        fs::fsetxattr(target, name, &value[..length], fs::XattrFlags::empty())
            .log_error("copy a folder's attribute");
    }
    fs::fchown(target, Some(Uid::from_raw(stat.st_uid)), Some(Gid::from_raw(stat.st_gid)))
        .log_error("copy a folder's owner");
    fs::fchmod(target, Mode::from_raw_mode(stat.st_mode))?;
    let times = Timestamps {
        last_access: Timespec { tv_sec: stat.st_atime, tv_nsec: stat.st_atime_nsec as _ },
        last_modification: Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ },
    };
    fs::futimens(target, &times)
}
