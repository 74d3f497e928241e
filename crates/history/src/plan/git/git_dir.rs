//! The state of the plan for one git directory, and how it reads and writes that directory's files.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use reins_git::MAX_FILE_SIZE;

use super::objects::Objects;
use crate::journal::State;
use crate::plan::compare::{Comparison, Lineage};
use crate::plan::difference::{Difference, Outcome};
use crate::plan::draft::Draft;
use crate::plan::merge::{self, Purpose};
use crate::plan::only_copies::OnlyCopies;

/// Why a ref stays where the run put it.
pub enum Pin {
    /// It says what is on a remote.
    Pushed,
    OnlyCopy(String),
}

/// What the plans for all git directories know together.
#[derive(Default)]
pub struct Shared {
    /// The repositories and worktrees that the run made, and someone went on with.
    pub continued: HashSet<PathBuf>,
    /// Each remote-tracking ref that was pushed, by its file, with the value.
    pub pushes: Vec<(PathBuf, Vec<u8>)>,
    /// The bare repositories on this machine that those push to.
    pub bare_remotes: HashSet<PathBuf>,
    /// By the ref's file.
    pub pins: HashMap<PathBuf, Pin>,
}

/// Plans one git directory that existed then: a repository's own, or a linked worktree's.
pub struct GitDirPlanner<'a, 'b> {
    pub git_dir: &'a Path,
    /// Holds the objects and the branches.
    pub common_dir: &'a Path,
    pub comparison: &'a mut Comparison<'b>,
    pub only_copies: &'a mut OnlyCopies,
    pub objects: &'a Objects,
    pub shared: &'a mut Shared,
    pub draft: Draft,
    /// Whether a commit that undo would bring back has been pruned.
    pub has_lost_commit: bool,
    /// Files that keep some of the run's work, and why.
    pub remarks: Vec<(PathBuf, String)>,
}

impl GitDirPlanner<'_, '_> {
    pub(super) fn plan_as_files(&mut self, lineages: &[Lineage]) -> io::Result<()> {
        for lineage in lineages {
            let difference = merge::resolve(lineage, Purpose::Undo, &mut self.comparison.contents)?;
            if !lineage.edits.is_empty() && lineage.now.is_some() {
                self.draft.staying.push(lineage.path.clone());
            }
            self.draft.differences.extend(difference);
        }
        Ok(())
    }

    /// Plans to give a file these bytes or, with none, to remove it.
    pub(super) fn write(&mut self, lineage: &Lineage, bytes: Option<Vec<u8>>) {
        let like = lineage.now.as_ref().or(lineage.then.as_ref()).filter(|like| like.is_file());
        let then = bytes.map(|bytes| State::of_bytes(bytes, like));
        let outcome = match (&then, &lineage.now) {
            (None, None) => return,
            (None, Some(_)) => Outcome::Added,
            (Some(_), None) => Outcome::Removed,
            (Some(_), Some(_)) => Outcome::Modified,
        };
        if then.is_some() {
            self.draft.staying.push(lineage.path.clone());
        }
        self.draft.differences.push(Difference::new(
            &lineage.path,
            outcome,
            then,
            lineage.now.clone(),
        ));
    }

    /// A remark goes with the file's difference, or stands as a conflict if there is none.
    pub(super) fn attach_remarks(&mut self) {
        for (path, why) in std::mem::take(&mut self.remarks) {
            match self.draft.differences.iter_mut().find(|difference| difference.path == path) {
                Some(
                    Difference { obstacle: Some(text), .. } | Difference { remark: Some(text), .. },
                ) => {
                    *text = format!("{text}; {why}");
                }
                Some(difference) => difference.remark = Some(why),
                None => self.draft.differences.push(Difference::conflict(&path, why)),
            }
        }
    }

    /// `None` for a free name or a folder. A content that was not saved is an error.
    pub(super) fn read(&mut self, state: Option<&State>) -> io::Result<Option<Vec<u8>>> {
        let Some(state) = state.filter(|state| state.is_file()) else { return Ok(None) };
        let bytes = self.comparison.contents.read(state, MAX_FILE_SIZE)?;
        let unknown = || {
            let why = "someone else has changed it, and what the run had made of it was not saved";
            io::Error::new(io::ErrorKind::NotFound, why)
        };
        bytes.ok_or_else(unknown).map(Some)
    }
}
