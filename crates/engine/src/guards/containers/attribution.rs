//! Tells which changes in a shared folder are surely a container's. Any other may be a person's.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reins_containers::Period;
use reins_git::Git;
use reins_history::{Recorder, TreeChange, TreeChangeKind, TreeChanges};

/// What a comparison showed. It is taken before files are handed back, which hides their owners.
pub struct Attribution {
    period: Period,
    certain: HashSet<PathBuf>,
    uncertain: HashSet<PathBuf>,
    /// What another user owned.
    taken: HashSet<PathBuf>,
}

/// Remembers what the containers have made.
pub struct Attributor {
    git: Option<Git>,
    /// The new names that another user made, or that git ignores.
    made: HashSet<PathBuf>,
}

impl Attributor {
    pub fn new(git: Option<Git>) -> Self {
        Self { git, made: HashSet::new() }
    }

    /// An owner proves nothing about an older name: a container may have rewritten a person's edit.
    pub fn attribute(
        &mut self,
        found: &TreeChanges,
        period: Period,
        recorder: &Recorder,
    ) -> Attribution {
        let is_new = |change: &&TreeChange| {
            change.kind == TreeChangeKind::Created || is_within(&change.path, &self.made)
        };
        let new = found.changes.iter().filter(is_new);
        let (mut made, ours): (Vec<_>, Vec<_>) = new.partition(|change| is_another_users(change));
        if let Some(git) = self.git.as_ref().filter(|_| period == Period::Background) {
            let ignored = git.ignored(ours.iter().map(|change| change.path.as_path()));
            made.extend(ours.into_iter().filter(|change| ignored.contains(&change.path)));
        }
        let made = HashSet::<PathBuf>::from_iter(made.iter().map(|change| change.path.clone()));
        let paths = found.changes.iter().map(|change| change.path.clone());
        let (certain, uncertain) =
            paths.partition(|path| made.contains(path) || recorder.is_build_output(path));
        self.made.extend(made);
        let taken = found.taken.iter().map(|(path, _)| path.clone()).collect();
        Attribution { period, certain, uncertain, taken }
    }
}

impl Attribution {
    /// `changes` may come from a later comparison.
    pub fn mark(&self, changes: &mut [TreeChange]) {
        for change in changes {
            change.is_uncertain = !self.is_certain(&change.path);
        }
    }

    fn is_certain(&self, path: &Path) -> bool {
        // What shows only once a folder is handed back was closed to the user.
        let was_closed = || !self.uncertain.contains(path) && is_within(path, &self.taken);
        self.period == Period::Command || self.certain.contains(path) || was_closed()
    }
}

fn is_within(path: &Path, tops: &HashSet<PathBuf>) -> bool {
    path.ancestors().any(|above| tops.contains(above))
}

/// Whether another user owns the name, and each file beneath it.
fn is_another_users(change: &TreeChange) -> bool {
    let user = rustix::process::geteuid().as_raw();
    let mut paths = change.beneath.iter().chain([&change.path]);
    paths.all(|path| path.symlink_metadata().is_ok_and(|found| found.uid() != user))
}
