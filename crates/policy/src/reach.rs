//! Which files the run cannot have changed, so that reins may rely on them or run them.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::{Policy, Zone};

/// Whether a file was last changed before `time`. Unlike the modification time, the inode's change
/// time cannot be set by a program.
pub fn is_older_than(metadata: &Metadata, time: SystemTime) -> bool {
    let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
    SystemTime::UNIX_EPOCH + changed < time
}

/// Whether only another user can change a file, as when a system update replaces it.
fn is_anothers(metadata: &Metadata) -> bool {
    let Ok(own) = Path::new("/proc/self").metadata() else { return false };
    own.uid() != 0 && own.uid() != metadata.uid() && metadata.mode() & 0o022 == 0
}

impl Policy {
    /// Whether `path` exists, lies where changes ask, and cannot have been changed by the run.
    pub(crate) fn is_out_of_reach(&self, path: &Path) -> bool {
        let Ok(resolved) = path.canonicalize() else { return false };
        let is_old =
            |metadata: Metadata| is_older_than(&metadata, self.loaded_at) || is_anothers(&metadata);
        // A version manager's shim runs whichever version is installed, also one that the run added.
        if path.ends_with("shims") && !self.state.read().made_outside.is_empty() {
            return false;
        }
        self.zone(path) == Zone::Outside
            && self.zone(&resolved) == Zone::Outside
            && path.symlink_metadata().is_ok_and(is_old)
            && resolved.metadata().is_ok_and(is_old)
    }

    /// The folders of `PATH` that are out of the run's reach.
    pub(crate) fn trusted_search_path(&self) -> Vec<PathBuf> {
        let folders = std::env::split_paths(self.places.variable("PATH").unwrap_or_default());
        folders.filter(|folder| folder.is_absolute() && self.is_out_of_reach(folder)).collect()
    }

    pub(crate) fn find_trusted_program(&self, name: &str) -> Option<PathBuf> {
        let mut candidates = self.trusted_search_path().into_iter().map(|folder| folder.join(name));
        candidates.find(|program| program.is_file() && self.is_out_of_reach(program))
    }
}
