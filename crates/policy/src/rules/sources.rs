//! The files that rules come from, and whether they have changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::compiled::CompiledRule;
use crate::pattern::Anchors;

/// Where a policy's rules come from.
pub struct RuleSources {
    pub user_file: PathBuf,
    /// `--policy`.
    pub given_file: Option<PathBuf>,
    /// Each place that relative patterns start from.
    pub anchors: Vec<Anchors>,
    /// The rules of the project and the command line, which do not change.
    pub fixed: Vec<CompiledRule>,
    /// The two files when they were last read, and when they were last looked at.
    pub loaded: [Option<Version>; 2],
    pub seen: [Option<Version>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version {
    inode: u64,
    changed: (i64, i64),
}

impl Version {
    /// `None` also for a pipe, which can be read only once.
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(Self { inode: metadata.ino(), changed: (metadata.ctime(), metadata.ctime_nsec()) })
    }
}

impl RuleSources {
    pub fn new(user_file: PathBuf, given_file: Option<PathBuf>) -> Self {
        Self {
            user_file,
            given_file,
            anchors: Vec::new(),
            fixed: Vec::new(),
            loaded: [None; 2],
            seen: [None; 2],
        }
    }

    pub fn versions(&self) -> [Option<Version>; 2] {
        [Version::of(&self.user_file), self.given_file.as_deref().and_then(Version::of)]
    }
}
