//! Files and names held by descriptor, with the paths that they have.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, Dir, Mode, OFlags, accessat, fstat, openat, readlinkat, statat};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;

use super::PIN;
use crate::Call;
use crate::context::Context;

/// What the kernel adds to the path of a file whose name is gone.
pub const DELETED: &[u8] = b" (deleted)";

/// A file that cannot be swapped for another.
#[derive(Debug)]
pub struct Pinned {
    /// Often an `O_PATH` descriptor, which cannot be read.
    pub file: File,
    /// The released name of [`Pinned::metadata`].
    #[doc(hidden)]
    pub facts: Metadata,
    /// Where it is or last was. Not absolute for pipes, sockets and the like.
    pub path: PathBuf,
}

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
    pub(crate) fn new(file: OwnedFd, path: PathBuf) -> Result<Self> {
        let file = File::from(file);
        let metadata =
            file.metadata().map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
        Ok(Self { file, facts: metadata, path })
    }

    /// The file's metadata as of when it was pinned.
    pub fn metadata(&self) -> &Metadata {
        &self.facts
    }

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

/// One name in a pinned directory.
#[derive(Debug)]
pub struct Name {
    pub directory: OwnedFd,
    /// With any trailing slash, which some calls mind.
    pub text: OsString,
    pub path: PathBuf,
    /// What has the name now.
    pub existing: Option<Pinned>,
}

impl Name {
    pub fn new(directory: OwnedFd, folder: &Path, last: &Path, has_slash: bool) -> Result<Self> {
        let path = folder.join(last);
        let existing = match openat(&directory, last, PIN | OFlags::NOFOLLOW, Mode::empty()) {
            Err(Errno::NOENT) => None,
            other => Some(Pinned::new(other?, path.clone())?),
        };
        let text = if has_slash { last.join("") } else { last.to_owned() };
        Ok(Self { directory, text: text.into(), path, existing })
    }

    pub fn has_slash(&self) -> bool {
        self.text.as_bytes().ends_with(b"/")
    }

    fn bare(&self) -> &[u8] {
        self.text.as_bytes().strip_suffix(b"/").unwrap_or(self.text.as_bytes())
    }

    /// No call can create, remove or move `.` or `..`.
    pub fn is_dots(&self) -> bool {
        matches!(self.bare(), b"." | b"..")
    }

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

/// The paths of open files that lie too deep for the kernel to name.
#[derive(Default)]
pub struct DeepFiles(parking_lot::Mutex<std::collections::VecDeque<((u64, u64), PathBuf)>>);

impl DeepFiles {
    const MAX_ENTRIES: usize = 256;

    pub fn note(&self, file: impl AsFd, path: &Path) {
        if path.as_os_str().len() >= super::PATH_MAX - 1
            && let Ok(stat) = fstat(file)
        {
            let mut known = self.0.lock();
            known.truncate(Self::MAX_ENTRIES);
            known.push_front(((stat.st_dev, stat.st_ino), path.to_owned()));
        }
    }

    fn path_of(&self, file: impl AsFd) -> Option<PathBuf> {
        let stat = fstat(file).ok()?;
        self.0
            .lock()
            .iter()
            .find(|(id, _)| *id == (stat.st_dev, stat.st_ino))
            .map(|(_, path)| path.clone())
    }
}
