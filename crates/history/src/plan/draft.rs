//! A plan while it is made, and the rules that tie one name's fate to another's.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::difference::{Difference, Outcome, is_within, leads_to};
use super::merge;
use crate::journal::State;

/// What the planners have decided so far.
#[derive(Default)]
pub struct Draft {
    pub differences: Vec<Difference>,
    /// Names that stay, or come back, though the folders above them did not exist then.
    pub staying: Vec<PathBuf>,
    pub notes: Vec<String>,
}

pub fn is_chosen(difference: &Difference, paths: &[PathBuf]) -> bool {
    let is_needed_above = matches!(difference.outcome, Outcome::Removed | Outcome::Modified)
        && leads_to(&difference.path, paths);
    is_within(&difference.path, paths) || is_needed_above
}

impl Draft {
    /// Adds the free names from which files were moved to these paths. Undoing half a move would
    /// only remove a file.
    pub fn with_old_names(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let mut whole = paths.to_vec();
        for difference in self.differences.iter().filter(|d| d.outcome == Outcome::Removed) {
            let is_moved_there = |new: &PathBuf| is_within(new, paths);
            if difference.moved_to.as_ref().is_some_and(is_moved_there)
                && !is_within(&difference.path, &whole)
            {
                whole.push(difference.path.clone());
            }
        }
        whole
    }

    /// A moved file stays if its old name is in use and was not chosen.
    pub fn block_half_moves(&mut self, paths: &[PathBuf]) {
        let unchosen = self.differences.iter().filter(|difference| !is_chosen(difference, paths));
        let held: HashSet<_> = unchosen.filter_map(|old| old.moved_to.clone()).collect();
        for difference in &mut self.differences {
            if held.contains(&difference.path) && difference.obstacle.is_none() {
                difference.block("its old name is in use; name that too, or --force removes it");
            }
        }
    }

    pub fn block_doubtful(&mut self, doubtful: &HashSet<PathBuf>) {
        if doubtful.is_empty() {
            return;
        }
        for difference in &mut self.differences {
            if difference.path.ancestors().any(|path| doubtful.contains(path)) {
                difference.block("the journal's lines about it are damaged");
            }
        }
    }

    /// A renamed file has no saved copy. Delete it only if undo renames it back, or if its old name
    /// was not chosen and nobody has `edited` it.
    pub fn keep_sources(&mut self, edited: &HashSet<PathBuf>, paths: &[PathBuf]) {
        let mut moving_back = HashSet::new();
        let mut stranded = HashSet::new();
        for difference in self.differences.iter().filter(|difference| is_chosen(difference, paths))
        {
            if difference.obstacle.is_none() {
                // Only a regular file is renamed. Anything else is made again as it is now.
                let is_made_again = difference.then.as_ref().is_some_and(|then| !then.is_file());
                let original = difference.moved_to.as_deref().filter(|_| is_made_again);
                moving_back.extend(difference.source().or(original).map(Path::to_owned));
            } else if difference.then.as_ref().is_some_and(State::is_file) {
                stranded.extend(difference.moved_to.clone());
            }
        }
        for difference in &mut self.differences {
            let loses_content = matches!(difference.outcome, Outcome::Added | Outcome::Modified);
            if !loses_content || difference.obstacle.is_some() {
                continue;
            }
            if stranded.contains(&difference.path) && !moving_back.contains(&difference.path) {
                difference.block("its old name is in use");
            } else if edited.contains(&difference.path) && !moving_back.contains(&difference.path) {
                difference.block(merge::EDITED);
            }
        }
    }

    /// A folder stays while anything in it does.
    pub fn keep_folders(&mut self) {
        let blocked = self.differences.iter().filter(|d| d.obstacle.is_some() && d.now.is_some());
        let mut needed = HashSet::<PathBuf>::new();
        for path in self.staying.iter().chain(blocked.map(|difference| &difference.path)) {
            for folder in path.ancestors().skip(1) {
                if !needed.insert(folder.to_owned()) {
                    break;
                }
            }
        }
        // Naming a folder of someone else's says enough about all that is in it.
        let mut named_folder: Option<PathBuf> = None;
        self.differences.retain_mut(|difference| {
            let is_in = |folder: &Path| difference.path.starts_with(folder);
            if difference.obstacle.is_some() && named_folder.as_deref().is_some_and(is_in) {
                return false;
            }
            let is_folder = difference.now.as_ref().is_some_and(State::is_directory);
            if is_folder && difference.obstacle.is_some() {
                named_folder = Some(difference.path.clone());
            }
            if !is_folder || difference.obstacle.is_some() || !needed.contains(&difference.path) {
                return true;
            }
            if difference.outcome == Outcome::Modified {
                difference.block("it is a folder now, and holds someone else's work");
            }
            difference.outcome != Outcome::Added
        });
    }
}
