//! Which files the run cannot have changed, so that reins may rely on them or run them.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use reins_policy::{Policy, Zone};

/// What a run can have changed.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    pub policy: &'a Policy,
    pub run_began: SystemTime,
}

impl Reach<'_> {
    /// Goes by the inode's change time, which a program cannot set.
    pub fn is_older_than_run(self, metadata: &Metadata) -> bool {
        let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        SystemTime::UNIX_EPOCH + changed < self.run_began
    }

    /// Whether `path` exists, lies where changes ask, and cannot have been changed by the run.
    pub fn excludes(self, path: &Path) -> bool {
        let Ok(resolved) = path.canonicalize() else { return false };
        // A version manager's shim runs whichever version is installed, also one that the run added.
        if path.ends_with("shims") && self.policy.has_made_outside() {
            return false;
        }
        let is_old =
            |metadata: Metadata| self.is_older_than_run(&metadata) || is_anothers(&metadata);
        self.policy.zone(path) == Zone::Outside
            && self.policy.zone(&resolved) == Zone::Outside
            && path.symlink_metadata().is_ok_and(is_old)
            && resolved.metadata().is_ok_and(is_old)
    }

    /// The folders of `PATH` that the run cannot have changed.
    pub fn trusted_search_path(self) -> Vec<PathBuf> {
        let folders =
            std::env::split_paths(self.policy.places.variable("PATH").unwrap_or_default());
        folders.filter(|folder| folder.is_absolute() && self.excludes(folder)).collect()
    }

    pub fn trusted_program(self, name: &str) -> Option<PathBuf> {
        let mut candidates = self.trusted_search_path().into_iter().map(|folder| folder.join(name));
        candidates.find(|program| program.is_file() && self.excludes(program))
    }
}

/// Whether only another user can change a file, as when a system update replaces it.
fn is_anothers(metadata: &Metadata) -> bool {
    let own = rustix::process::geteuid();
    !own.is_root() && own.as_raw() != metadata.uid() && metadata.mode() & 0o022 == 0
}
