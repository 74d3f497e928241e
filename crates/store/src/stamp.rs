//! Tells whether a run's files have changed, without reading them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use reins_audit::{LOG_FILE, SEAL_FILE};
use reins_history::Stage;
use serde::{Deserialize, Serialize};

use crate::RunDir;
use crate::run_dir::INFO_FILE;

/// JavaScript's numbers hold this many bits exactly.
const STAMP_BITS: u32 = 53;

/// A hash of some files' metadata, which changes when they do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(u64);

impl Stamp {
    /// A file that is absent counts too.
    pub fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut hasher = DefaultHasher::new();
        for path in paths {
            let file = path.symlink_metadata().ok();
            file.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
                .hash(&mut hasher);
        }
        Self(hasher.finish() >> (u64::BITS - STAMP_BITS))
    }
}

impl RunDir {
    fn log_files(&self) -> [PathBuf; 3] {
        [LOG_FILE, SEAL_FILE, INFO_FILE].map(|name| self.folder.join(name))
    }

    /// Changes with its log, the log's seal and its description.
    pub fn log_stamp(&self) -> Stamp {
        Stamp::of(self.log_files())
    }

    /// Changes when the run, an undo, an apply or a collection changes what [`RunDir::changes`]
    /// gives.
    pub fn changes_stamp(&self) -> Stamp {
        let journal = self.history_folder().join(reins_history::JOURNAL_FILE);
        let mut paths = vec![journal, self.stage_folder(), self.collected_marker()];
        // A stage has no journal.
        if self.stage_folder().exists() {
            paths.extend(self.log_files());
        }
        Stamp::of(paths)
    }

    /// Changes with these files, and with their copies in its stage.
    pub fn files_stamp(&self, mut paths: Vec<PathBuf>) -> Stamp {
        if let Ok(Some(stage)) = Stage::open(&self.stage_folder()) {
            let staged = Vec::from_iter(paths.iter().filter_map(|path| stage.staged_path(path)));
            paths.extend(staged);
        }
        Stamp::of(paths)
    }
}
