//! Finds the path of a pinned file, and checks that it still has it.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::{Access, AtFlags, Dir, Mode, OFlags, accessat, fstat, openat, readlinkat, statat};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;

use crate::guard::Call;
use crate::pinned::{Name, PIN, Pinned};
use crate::state::Context;

/// What the kernel adds to the path of a file whose name is gone.
pub const DELETED: &[u8] = b" (deleted)";

/// The path that an open file has now, or last had.
pub fn path_of(context: &Context, file: impl AsFd) -> Result<PathBuf> {
    let mut text = match readlinkat(&context.own_descriptors, DecInt::from_fd(&file), Vec::new()) {
        Err(Errno::NAMETOOLONG) => return climb(context, &file),
        other => other?.into_bytes(),
    };
    if text.ends_with(DELETED) {
        let own = fstat(&file)?;
        let is_its_name = rustix::fs::lstat(&text[..])
            .is_ok_and(|named| (named.st_dev, named.st_ino) == (own.st_dev, own.st_ino));
        if !is_its_name {
            text.truncate(text.len() - DELETED.len());
        }
    }
    Ok(OsString::from_vec(text).into())
}

/// Finds the path of a directory that is too deep for the kernel to name.
fn climb(context: &Context, directory: &impl AsFd) -> Result<PathBuf> {
    let mut names = Vec::new();
    let mut current = openat(directory, ".", PIN, Mode::empty()).map_err(|_| Errno::NAMETOOLONG)?;
    loop {
        let inode = fstat(&current)?.st_ino;
        current = openat(&current, "..", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let entry = Dir::read_from(&current)?
            .flatten()
            .find(|entry| entry.ino() == inode)
            .ok_or(Errno::NAMETOOLONG)?;
        names.push(OsStr::from_bytes(entry.file_name().to_bytes()).to_owned());
        if let Ok(above) =
            readlinkat(&context.own_descriptors, DecInt::from_fd(&current), Vec::new())
        {
            return Ok([OsString::from_vec(above.into_bytes())]
                .iter()
                .chain(names.iter().rev())
                .collect());
        }
    }
}

fn check_access(
    call: &Call<'_>,
    directory: &OwnedFd,
    name: impl rustix::path::Arg,
    access: Access,
) -> Result<()> {
    match call.as_caller(|| accessat(directory, name, access, AtFlags::EACCESS)) {
        // Before Linux 5.8, a thread that acts for another user cannot ask. The call itself will
        // tell.
        Err(Errno::NOSYS) => Ok(()),
        other => other,
    }
}

impl Pinned {
    pub(crate) fn of(context: &Context, file: OwnedFd) -> Result<Self> {
        let path = path_of(context, &file)
            .or_else(|errno| context.deep_files.path_of(&file).ok_or(errno))?;
        Self::new(file, path)
    }

    /// Whether no path leads to it, so that changing it can harm no file.
    pub(crate) fn is_nameless(&self) -> bool {
        !self.path.is_absolute() || self.metadata().nlink() == 0
    }

    /// Fails as the caller's own use of the file would.
    pub(crate) fn check(&self, call: &Call<'_>, access: Access) -> Result<()> {
        check_access(call, &call.context.own_descriptors, DecInt::from_fd(&self.file), access)
    }

    pub(crate) fn reopen(&self, context: &Context, flags: OFlags) -> Result<OwnedFd> {
        let flags = (flags - OFlags::NOFOLLOW - OFlags::CREATE) | OFlags::CLOEXEC | OFlags::NOCTTY;
        openat(&context.own_descriptors, DecInt::from_fd(&self.file), flags, Mode::empty())
    }

    pub(crate) fn is_current(&self, call: &Call<'_>) -> bool {
        path_of(call.context, &self.file)
            .map_or_else(|errno| errno == Errno::NAMETOOLONG, |path| path == self.path)
    }
}

impl Name {
    /// Fails as the caller's own change to the directory would.
    pub fn check_changeable(&self, call: &Call<'_>) -> Result<()> {
        check_access(call, &self.directory, ".", Access::WRITE_OK)
    }

    pub fn check_free(&self, call: &Call<'_>) -> Result<()> {
        if self.existing.is_some() { Err(Errno::EXIST) } else { self.check_changeable(call) }
    }

    /// Whether the name still means what it did when it was looked up.
    pub fn is_current(&self, call: &Call<'_>) -> bool {
        let now = statat(&self.directory, self.bare(), AtFlags::SYMLINK_NOFOLLOW)
            .ok()
            .map(|stat| stat.st_ino);
        let is_in_place = || {
            path_of(call.context, &self.directory)
                .is_ok_and(|folder| self.path.parent() == Some(&folder))
        };
        now == self.existing.as_ref().map(|file| file.metadata().ino())
            && (call.context.changes.nothing_moved_since(call.epoch) || is_in_place())
    }
}
