//! Files and names held by descriptor, with the paths that they have.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, Dir, Mode, OFlags, accessat, fstat, openat, readlinkat, statat};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;

use super::PIN;
use crate::Call;
use crate::run::Run;

/// What the kernel adds to the path of a file whose name is gone.
pub const DELETED: &[u8] = b" (deleted)";

/// A file that cannot be swapped for another.
#[derive(Debug)]
pub struct Pinned {
    /// Often an `O_PATH` descriptor, which cannot be read.
    pub file: File,
    /// As of when it was pinned.
    pub facts: Metadata,
    /// Where it is or last was. Not absolute for pipes, sockets and the like.
    pub path: PathBuf,
}

/// A path that leads to one of the supervisor's own descriptors.
pub fn descriptor_path(file: &impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}

pub fn path_of(run: &Run, file: impl AsFd) -> Result<PathBuf> {
    let mut text = match readlinkat(&run.own_descriptors, DecInt::from_fd(&file), Vec::new()) {
        Err(Errno::NAMETOOLONG) => return climb(run, &file),
        other => other?.into_bytes(),
    };
    if text.ends_with(DELETED) {
        let own = fstat(&file)?;
        let is_its_name = rustix::fs::lstat(&text[..])
            .is_ok_and(|named| (named.st_dev, named.st_ino) == (own.st_dev, own.st_ino));
        text.truncate(text.len() - if is_its_name { 0 } else { DELETED.len() });
    }
    Ok(OsString::from_vec(text).into())
}

/// Finds the path of a directory that is too deep for the kernel to name.
fn climb(run: &Run, directory: &impl AsFd) -> Result<PathBuf> {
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
        if let Ok(above) = readlinkat(&run.own_descriptors, DecInt::from_fd(&current), Vec::new()) {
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
        // Before Linux 5.8, a thread that acts for another user cannot ask. The call itself will tell.
        Err(Errno::NOSYS) => Ok(()),
        other => other,
    }
}

impl Pinned {
    pub(crate) fn new(file: OwnedFd, path: PathBuf) -> Result<Self> {
        let file = File::from(file);
        let facts =
            file.metadata().map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
        Ok(Self { file, facts, path })
    }

    pub(crate) fn of(run: &Run, file: OwnedFd) -> Result<Self> {
        let path =
            path_of(run, &file).or_else(|errno| run.deep_files.path_of(&file).ok_or(errno))?;
        Self::new(file, path)
    }

    /// Whether no path leads to it, so that changing it can harm no file.
    pub(crate) fn is_nameless(&self) -> bool {
        !self.path.is_absolute() || self.facts.nlink() == 0
    }

    /// Fails as the caller's own use of the file would.
    pub(crate) fn check(&self, call: &Call<'_>, access: Access) -> Result<()> {
        check_access(call, &call.run.own_descriptors, DecInt::from_fd(&self.file), access)
    }

    pub(crate) fn reopen(&self, run: &Run, flags: OFlags) -> Result<OwnedFd> {
        let flags = (flags - OFlags::NOFOLLOW - OFlags::CREATE) | OFlags::CLOEXEC | OFlags::NOCTTY;
        openat(&run.own_descriptors, DecInt::from_fd(&self.file), flags, Mode::empty())
    }

    pub(crate) fn is_current(&self, call: &Call<'_>) -> bool {
        path_of(call.run, &self.file)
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

    pub fn is_current(&self, call: &Call<'_>) -> bool {
        let now = statat(&self.directory, self.bare(), AtFlags::SYMLINK_NOFOLLOW)
            .ok()
            .map(|stat| stat.st_ino);
        let is_in_place = || {
            path_of(call.run, &self.directory)
                .is_ok_and(|folder| self.path.parent() == Some(&folder))
        };
        now == self.existing.as_ref().map(|file| file.facts.ino())
            && (call.run.changes.nothing_moved_since(call.epoch) || is_in_place())
    }
}

/// The paths of open files that lie too deep for the kernel to name.
#[derive(Default)]
pub struct DeepFiles(parking_lot::Mutex<std::collections::VecDeque<((u64, u64), PathBuf)>>);

impl DeepFiles {
    const MOST: usize = 256;

    pub fn note(&self, file: impl AsFd, path: &Path) {
        if let Some(stat) =
            (path.as_os_str().len() >= super::PATH_MAX - 1).then(|| fstat(file).ok()).flatten()
        {
            let mut known = self.0.lock();
            known.truncate(Self::MOST);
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
