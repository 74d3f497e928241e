//! Decides everything that an undo will do, before anything is changed.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use crate::compare::{Comparison, Origin};
use crate::difference::{Difference, Outcome, is_within, leads_to};
use crate::merge::{self, Purpose};
use crate::repository;
use crate::state::{Identity, State};

#[derive(Default)]
pub struct Plan {
    /// Parents come first.
    pub differences: Vec<Difference>,
    /// For each file that had several names, one of them that will lead to it.
    pub anchors: HashMap<Identity, PathBuf>,
}

/// What the planners have decided so far.
#[derive(Default)]
pub struct Draft {
    pub differences: Vec<Difference>,
    /// Names that stay, or come back, though the folders above them did not exist then.
    pub staying: Vec<PathBuf>,
}

impl Plan {
    /// `doubtful` are names whose steps may be missing from a damaged journal.
    pub fn new(
        mut comparison: Comparison<'_>,
        paths: &[PathBuf],
        purpose: Purpose,
        doubtful: &HashSet<PathBuf>,
    ) -> io::Result<Self> {
        let mut draft = Draft::default();
        // An undo looks at every name, since one may depend on another that was not chosen.
        let mut stories = comparison.stories(if purpose == Purpose::Diff { paths } else { &[] })?;
        if purpose != Purpose::Diff {
            stories = repository::plan(stories, &mut comparison, &mut draft)?;
        }
        let mut edited_elsewhere = HashSet::new();
        for story in stories {
            let difference = merge::resolve(&story, purpose, comparison.contents)?;
            let will_exist = match &difference {
                Some(difference) if difference.obstacle.is_none() => difference.then.is_some(),
                _ => story.now.is_some(),
            };
            if will_exist && !story.edits.is_empty() {
                draft.staying.push(story.path.clone());
            }
            if story.origin == Origin::InheritedAndEdited && purpose == Purpose::Undo {
                edited_elsewhere.insert(story.path);
            }
            draft.differences.extend(difference);
        }
        draft.differences.sort_by(|a, b| a.path.cmp(&b.path));

        let paths =
            &if purpose == Purpose::Diff { paths.to_vec() } else { draft.with_old_names(paths) };
        let mut anchors = comparison.anchors;
        let unrestored: HashSet<_> = if anchors.is_empty() {
            HashSet::new()
        } else {
            let is_unrestored = |d: &&Difference| d.obstacle.is_some() || !is_chosen(d, paths);
            draft.differences.iter().filter(is_unrestored).map(|d| d.path.clone()).collect()
        };
        anchors.retain(|_, path| !unrestored.contains(path));

        if purpose == Purpose::Undo {
            draft.block_doubtful(doubtful);
            draft.block_half_moves(paths);
        }
        draft.differences.retain(|difference| is_chosen(difference, paths));
        if purpose != Purpose::Diff {
            draft.keep_sources(&edited_elsewhere);
            draft.keep_folders();
        }
        Ok(Self { differences: draft.differences, anchors })
    }
}

fn is_chosen(difference: &Difference, paths: &[PathBuf]) -> bool {
    let is_needed_above = matches!(difference.outcome, Outcome::Removed | Outcome::Modified)
        && leads_to(&difference.path, paths);
    is_within(&difference.path, paths) || is_needed_above
}

impl Draft {
    /// Adds the free names from which files were moved to these paths. Undoing half a move would
    /// only remove a file.
    fn with_old_names(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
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
    fn block_half_moves(&mut self, paths: &[PathBuf]) {
        let unchosen = self.differences.iter().filter(|difference| !is_chosen(difference, paths));
        let held: HashSet<_> = unchosen.filter_map(|old| old.moved_to.clone()).collect();
        for difference in &mut self.differences {
            if held.contains(&difference.path) && difference.obstacle.is_none() {
                difference.block("its old name is in use; name that too, or --force removes it");
            }
        }
    }

    fn block_doubtful(&mut self, doubtful: &HashSet<PathBuf>) {
        if doubtful.is_empty() {
            return;
        }
        for difference in &mut self.differences {
            if difference.path.ancestors().any(|path| doubtful.contains(path)) {
                difference.block("the journal's lines about it are damaged");
            }
        }
    }

    /// A file that the run only moved is the one copy of its content. It may go only by moving
    /// back, or if it is as the run left it.
    fn keep_sources(&mut self, edited: &HashSet<PathBuf>) {
        let mut moving_back = HashSet::new();
        let mut stranded = HashSet::new();
        for difference in &self.differences {
            match difference.source() {
                Some(source) if difference.obstacle.is_none() => {
                    moving_back.insert(source.to_owned())
                }
                Some(source) => stranded.insert(source.to_owned()),
                None => false,
            };
        }
        for difference in &mut self.differences {
            let loses_content = matches!(difference.outcome, Outcome::Added | Outcome::Modified);
            if !loses_content || difference.obstacle.is_some() {
                continue;
            }
            if stranded.contains(&difference.path) {
                difference.block("its old name is in use");
            } else if edited.contains(&difference.path) && !moving_back.contains(&difference.path) {
                difference.block(merge::EDITED);
            }
        }
    }

    /// A folder stays while anything in it does.
    fn keep_folders(&mut self) {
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
