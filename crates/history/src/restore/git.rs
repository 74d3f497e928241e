//! A repository's objects, refs, logs and index depend on each other, so they change together or
//! not at all.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use reins_git::layout::{dot_git_of, git_dir_of_object, git_dir_of_ref, is_lock, lock_of, part_of};
use reins_git::{DOT_GIT, Part};

use super::restorer::Restorer;
use crate::journal::State;
use crate::plan::{Difference, Outcome};
use crate::saved::free_space;

/// The room that a small file and its line in the journal may take.
const ROOM_PER_FILE: u64 = 8 << 10;

impl Restorer<'_> {
    /// Leaves each repository whole in which git is at work, or one file cannot be changed.
    pub(super) fn leave_unready_repositories(&mut self, differences: &[Difference], is_live: bool) {
        for (git_dir, files) in by_repository(differences) {
            if let Some(why) = held_lock(git_dir, &files, is_live) {
                // What the working tree loses may be meant to return as a stash or a branch.
                let top =
                    git_dir.parent().filter(|_| git_dir.ends_with(DOT_GIT)).unwrap_or(git_dir);
                let in_work_tree = differences.iter().filter(|file| file.path.starts_with(top));
                self.leave_repository(git_dir, &Vec::from_iter(in_work_tree), why);
            } else if let Some(why) = self.obstacle_in(git_dir, &files) {
                self.leave_repository(git_dir, &files, why);
            }
        }
    }

    /// No ref or index may come to name an object that could not be put back.
    pub(super) fn leave_repositories_that_failed(
        &mut self,
        objects: &[&Difference],
        differences: &[Difference],
    ) {
        let failed = Vec::from_iter(objects.iter().filter(|object| !self.will_try(object)));
        for (git_dir, files) in by_repository(differences) {
            if failed.iter().any(|object| object.path.starts_with(git_dir)) {
                self.leave_repository(
                    git_dir,
                    &files,
                    "some of its objects could not be restored".into(),
                );
            }
        }
    }

    fn obstacle_in(&mut self, git_dir: &Path, files: &[&Difference]) -> Option<String> {
        let mut needed = 0;
        for file in files.iter().filter(|file| file.outcome != Outcome::Touched) {
            let Some(then) = file.then.as_ref().filter(|then| then.is_file()) else { continue };
            let name = file.path.strip_prefix(git_dir).unwrap_or(&file.path).display();
            match self.contents.open(&then.content) {
                Ok(Some(_)) => {}
                Ok(None) => return Some(format!("the old content of {name} was not saved")),
                Err(error) => return Some(error.to_string()),
            }
            // Objects come first, and may be given back without a copy.
            if git_dir_of_object(&file.path).is_none() {
                let sizes = file.now.iter().chain([then]).filter_map(|state: &State| state.size);
                needed += sizes.sum::<u64>() + ROOM_PER_FILE;
            }
        }
        let directory = self.contents.disk.directory(git_dir).ok()??;
        if free_space(directory).ok()? < needed {
            Some("the disk is too full".into())
        } else {
            None
        }
    }

    fn leave_repository(&mut self, git_dir: &Path, files: &[&Difference], why: String) {
        self.leave(git_dir, why);
        self.skipped.extend(files.iter().map(|file| file.path.clone()));
    }
}

/// What the plan means to change in each repository, but for files that stand alone.
fn by_repository(differences: &[Difference]) -> BTreeMap<&Path, Vec<&Difference>> {
    let mut repositories: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for difference in differences.iter().filter(|difference| difference.obstacle.is_none()) {
        let path = &difference.path;
        let git_dir = dot_git_of(path).or(git_dir_of_object(path)).or(git_dir_of_ref(path));
        if let Some(git_dir) = git_dir
            && (is_lock(path) || !matches!(part_of(path), Some((_, Part::Other | Part::Scratch))))
        {
            repositories.entry(git_dir).or_default().push(difference);
        }
    }
    repositories
}

/// A lock that a run left when it ended is removed like any other file of the run's.
fn held_lock(git_dir: &Path, files: &[&Difference], is_live: bool) -> Option<String> {
    let removed = files.iter().filter(|file| file.then.is_none() && !is_live);
    let removed: HashSet<&PathBuf> = removed.map(|file| &file.path).collect();
    let mut guarded = Vec::new();
    for file in files.iter().filter(|file| git_dir_of_object(&file.path).is_none()) {
        guarded.push(file.path.clone());
        let own_dir = git_dir_of_ref(&file.path).unwrap_or(git_dir);
        guarded.extend(["index", "HEAD", "packed-refs"].map(|name| own_dir.join(name)));
    }
    let mut locks = guarded.iter().map(|path| lock_of(path));
    let lock = locks.find(|lock| !removed.contains(lock) && lock.exists())?;
    let name = lock.strip_prefix(git_dir).unwrap_or(&lock).display();
    Some(format!(
        "git has it locked, so its files stay too; try again once git is done or {name} is removed"
    ))
}
