//! What is known about the caller and its files, fetched only when a filter asks for them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::Principal;

/// A process, told apart from a later one with the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessId {
    /// Its number.
    pub pid: i32,
    /// When it started, in clock ticks since boot.
    pub started: u64,
}

/// One name found beneath a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The path, relative to that directory.
    pub path: PathBuf,
    /// Whether it is a directory itself.
    pub is_directory: bool,
}

/// What judging may ask about the caller and the files that an action names.
///
/// Every answer but the first two costs system calls, so ordinary actions ask nothing.
/// `None` means unknown, and a filter must then assume the worst. That is each default.
#[allow(unused_variables)]
pub trait Evidence {
    /// The caller's role.
    fn principal(&self) -> Arc<Principal>;

    /// The time since the run began.
    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }

    /// The file that the caller is running.
    fn program(&self) -> Option<PathBuf> {
        None
    }

    /// The caller's command line. For a script, it starts with the interpreter.
    fn arguments(&self) -> Vec<std::ffi::OsString> {
        Vec::new()
    }

    /// The caller, then its parent, and so on up to the run's first process.
    fn lineage(&self) -> Vec<ProcessId> {
        Vec::new()
    }

    /// The regular files that the caller has open for writing.
    fn outputs(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The content of a regular file of at most `limit` bytes. A missing file is empty.
    fn content(&self, path: &Path, limit: usize) -> Option<Vec<u8>> {
        None
    }

    /// Like [`Evidence::content`], but only if nothing can change the file unjudged afterwards:
    /// nobody has it open for writing and it has no other name.
    fn settled_content(&self, path: &Path, limit: usize) -> Option<Vec<u8>> {
        None
    }

    /// The size of a regular file, following symlinks.
    fn size(&self, path: &Path) -> Option<u64> {
        None
    }

    /// Whether a file or folder was made before the run began. A missing one was not.
    fn predates_run(&self, path: &Path) -> Option<bool> {
        None
    }

    /// How many names a file has.
    fn link_count(&self, path: &Path) -> Option<u64> {
        None
    }

    /// Whether the owner of a file may execute it.
    fn is_executable(&self, path: &Path) -> Option<bool> {
        None
    }

    /// The SHA-256 of a regular file, following symlinks.
    fn sha256(&self, path: &Path) -> Option<[u8; 32]> {
        None
    }

    /// Everything beneath a directory, symlinks not followed. Empty for any other kind of file.
    fn beneath(&self, directory: &Path) -> Option<Vec<Entry>> {
        None
    }
}

/// Evidence that knows nothing.
pub struct Unknown;

impl Evidence for Unknown {
    fn principal(&self) -> Arc<Principal> {
        Principal::command()
    }
}
