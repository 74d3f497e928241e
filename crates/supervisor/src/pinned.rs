//! Files and names held by descriptor, with the paths that they have.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, openat};
use rustix::io::{Errno, Result};

/// A file that cannot be swapped for another.
#[derive(Debug)]
pub struct Pinned {
    /// Often an `O_PATH` descriptor, which cannot be read.
    pub file: File,
    metadata: Metadata,
    /// Where it is or last was. Not absolute for pipes, sockets and the like.
    pub path: PathBuf,
}

impl Pinned {
    pub(crate) fn new(file: OwnedFd, path: PathBuf) -> Result<Self> {
        let file = File::from(file);
        let metadata =
            file.metadata().map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
        Ok(Self { file, metadata, path })
    }

    /// The file's metadata as of when it was pinned.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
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

    pub fn bare(&self) -> &[u8] {
        self.text.as_bytes().strip_suffix(b"/").unwrap_or(self.text.as_bytes())
    }

    /// No call can create, remove or move `.` or `..`.
    pub fn is_dots(&self) -> bool {
        matches!(self.bare(), b"." | b"..")
    }
}

pub const PATH_MAX: usize = libc::PATH_MAX as usize;
pub const PIN: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
