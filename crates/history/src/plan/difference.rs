//! One name that differs between two trees.

use std::io;
use std::path::{Path, PathBuf};

use crate::journal::{Content, State};
use crate::saved::ContentReader;

/// What has happened to a name since the earlier moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It did not exist.
    Added,
    /// It is gone.
    Removed,
    /// Its content or its kind differs.
    Modified,
    /// Only its mode, owner, times or attributes differ.
    Touched,
}

/// One name that differs.
#[derive(Clone, Debug)]
pub struct Difference {
    /// The name.
    pub path: PathBuf,
    /// How it differs.
    pub outcome: Outcome,
    /// Whether someone else's change to it stands in the way.
    pub is_conflict: bool,
    /// What undo makes of it: its earlier state, with other people's edits merged in.
    pub(crate) then: Option<State>,
    pub(crate) now: Option<State>,
    /// Why undo leaves it as it is.
    pub(crate) obstacle: Option<String>,
    /// Why undo, though it acts, cannot take back all that the run did to it.
    pub(crate) remark: Option<String>,
    pub(crate) is_merged: bool,
    /// Whether the run wrote its present content.
    pub(crate) is_own: bool,
    /// Its present name, or its successor's, if it has been moved.
    pub(crate) moved_to: Option<PathBuf>,
    pub(crate) renamed_from: Option<PathBuf>,
}

impl Difference {
    pub(crate) fn new(
        path: &Path,
        outcome: Outcome,
        then: Option<State>,
        now: Option<State>,
    ) -> Self {
        Self {
            path: path.to_owned(),
            outcome,
            is_conflict: false,
            then,
            now,
            obstacle: None,
            remark: None,
            is_merged: false,
            is_own: false,
            moved_to: None,
            renamed_from: None,
        }
    }

    /// `None` if the two states are alike.
    pub(crate) fn between(
        path: &Path,
        then: Option<State>,
        now: Option<State>,
        contents: &mut ContentReader,
    ) -> io::Result<Option<Self>> {
        let outcome = outcome_of(then.as_ref(), now.as_ref(), contents)?;
        Ok(outcome.map(|outcome| Self::new(path, outcome, then, now)))
    }

    /// A name that undo leaves as it is because of someone else's work.
    pub(crate) fn conflict(path: &Path, why: impl Into<String>) -> Self {
        let mut difference = Self::new(path, Outcome::Modified, None, None);
        difference.block(why);
        difference
    }

    pub(crate) fn block(&mut self, why: impl Into<String>) {
        self.is_conflict = true;
        self.obstacle = Some(why.into());
    }

    /// Makes the two sides change places.
    pub(crate) fn reverse(&mut self) {
        std::mem::swap(&mut self.then, &mut self.now);
        self.outcome = match self.outcome {
            Outcome::Added => Outcome::Removed,
            Outcome::Removed => Outcome::Added,
            other => other,
        };
    }

    pub(crate) fn is_only_in_time(&self) -> bool {
        let (Some(then), Some(now)) = (&self.then, &self.now) else { return false };
        self.outcome == Outcome::Touched
            && then.is_shared() == now.is_shared()
            && has_same_metadata(&State { modified: now.modified, ..then.clone() }, now)
    }

    /// Whether it is or was a directory, and nothing else.
    pub fn is_directory(&self) -> bool {
        let mut states = self.then.iter().chain(&self.now).peekable();
        states.peek().is_some() && states.all(State::is_directory)
    }

    /// Itself or, where a file became a symlink or the reverse, a removal and an addition. That is
    /// how a patch says it.
    pub fn split_by_kind(&self) -> Vec<Self> {
        match (&self.then, &self.now) {
            (Some(then), Some(now)) if then.kind() != now.kind() => {
                let removal = Self { outcome: Outcome::Removed, now: None, ..self.clone() };
                let addition = Self { outcome: Outcome::Added, then: None, ..self.clone() };
                [removal, addition].into_iter().filter(|half| !half.is_directory()).collect()
            }
            _ => vec![self.clone()],
        }
    }

    /// Whether it is in a `.git` folder.
    pub fn is_gits_own(&self) -> bool {
        reins_git::is_inside_git_folder(&self.path)
    }

    /// Whether its old content was not saved.
    pub fn is_lost(&self) -> bool {
        self.outcome != Outcome::Touched
            && self.then.as_ref().is_some_and(|then| then.content.is_missing())
    }

    /// Whether it is build output that was not saved, for want of room.
    pub fn is_rebuildable(&self) -> bool {
        self.then.as_ref().is_some_and(|then| then.content == Content::Rebuildable)
    }

    /// Whether undo keeps someone else's edit to it.
    pub fn is_merged(&self) -> bool {
        self.is_merged
    }

    /// Why undo leaves it as it is, if it does.
    pub fn obstacle(&self) -> Option<&str> {
        self.obstacle.as_deref()
    }

    /// Its earlier name, once [`pair_renames`](crate::pair_renames) has found one.
    pub fn renamed_from(&self) -> Option<&Path> {
        self.renamed_from.as_deref()
    }

    /// The file in the tree that holds the content to be restored.
    pub(crate) fn source(&self) -> Option<&Path> {
        match &self.then.as_ref()?.content {
            Content::Live(source) if *source != self.path => Some(source),
            _ => None,
        }
    }
}

pub fn outcome_of(
    then: Option<&State>,
    now: Option<&State>,
    contents: &mut ContentReader,
) -> io::Result<Option<Outcome>> {
    let (then, now) = match (then, now) {
        (None, None) => return Ok(None),
        (None, Some(_)) => return Ok(Some(Outcome::Added)),
        (Some(_), None) => return Ok(Some(Outcome::Removed)),
        (Some(then), Some(now)) => (then, now),
    };
    let has_same_content = match contents.are_same(then, now) {
        // Undo names the damage when it comes to restore the file.
        Err(error) if is_damage(&error) => false,
        other => other?,
    };
    if !has_same_content {
        return Ok(Some(Outcome::Modified));
    }
    // Equal content is not enough where names shared one file, or have come to.
    let has_same_links = then.is_same_file(now) || then.is_shared() == now.is_shared();
    if has_same_metadata(then, now) && has_same_links {
        Ok(None)
    } else {
        Ok(Some(Outcome::Touched))
    }
}

pub fn has_same_metadata(then: &State, now: &State) -> bool {
    then.mode == now.mode
        && then.attributes == now.attributes
        && (then.is_directory() || then.modified == now.modified)
        && (then.owner == now.owner || !rustix::process::geteuid().is_root())
}

/// Whether an error is about a saved content, and so concerns one file only.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::NotFound)
}

/// Whether `path` is at or beneath one of `chosen`, or there are none.
pub fn is_within(path: &Path, chosen: &[PathBuf]) -> bool {
    chosen.is_empty() || chosen.iter().any(|chosen| path.starts_with(chosen))
}

/// Whether one of `chosen` is at or beneath `path`.
pub fn leads_to(path: &Path, chosen: &[PathBuf]) -> bool {
    chosen.iter().any(|chosen| chosen.starts_with(path))
}
