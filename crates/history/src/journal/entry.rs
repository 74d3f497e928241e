//! What a line of the journal says.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::state::{State, Time};

/// The `seq` of a step that an undo or an apply makes. Those have no record in the log.
pub const BY_REINS: u64 = 0;

/// One line. Its position is its line number, counted from 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The format of the lines that follow.
    Format { version: u32 },
    /// A point that undo can go back to.
    Checkpoint { seq: u64, kind: CheckpointKind, label: String, time: Time },
    /// The latest Enter turned out to begin a prompt with this text.
    Label { label: String },
    /// Written before its effect. `seq` is its record in the log.
    Change {
        seq: u64,
        step: Step,
        /// Whether it was found afterwards, and may be a person's work and not the run's.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_uncertain: bool,
    },
    /// What the step with this `seq` left in its file. For [`BY_REINS`], the step just before.
    Written {
        of: u64,
        state: State,
        /// Someone else's file that the run had read, and that held the same.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        copy_of: Option<Bytes>,
    },
    /// All that was beneath the `whole` folder that the step with this `seq` made, by relative
    /// name. `path` is where the folder is by now.
    Folder { of: u64, path: Bytes, files: Vec<(Bytes, State)> },
    /// The effect of the last `count` changes failed.
    Cancel { count: usize },
    /// An undo, a redo or an apply starts.
    Session(Session),
    /// The run or the session before this line made no change after this time.
    Settled {
        time: Time,
        /// How a session ended, if it reached its end.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ending: Option<Ending>,
        /// The names that it left as they were, and the earlier names of those files.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        left: Vec<Bytes>,
    },
    /// A file of saved contents was removed on purpose.
    Dropped { file: String, is_rebuildable: bool },
    /// The workspace was renamed. Earlier lines have its old name.
    Moved { from: Bytes, to: Bytes },
    /// Format 1: the agent starts a command.
    Point { seq: u64, command: String },
    /// Format 1: an undo or a redo starts.
    Undo,
    /// A line that is damaged or cancelled. Never stored.
    #[serde(skip)]
    Skipped,
}

/// What made a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckpointKind {
    /// The agent reported a prompt. The label is its text.
    Prompt,
    /// The person pressed Enter.
    Enter,
    /// `reins checkpoint`.
    Manual,
    /// The agent started a command. The label is its command line.
    Command,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub kind: SessionKind,
    /// The position that it goes back to.
    pub back_to: usize,
    /// Whether it overwrites other people's edits.
    pub is_forced: bool,
    /// Whether it is limited to some paths.
    pub has_paths: bool,
    /// Those paths, and the earlier names of their files. Format 2 has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<Bytes>,
    /// Whether it takes back only the prompt or command at `back_to`, and keeps what came later.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_one_checkpoint: bool,
}

impl Session {
    pub fn new(kind: SessionKind, back_to: usize) -> Self {
        let paths = Vec::new();
        Self { kind, back_to, is_forced: false, has_paths: false, paths, is_one_checkpoint: false }
    }
}

/// What reins itself did to a run's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionKind {
    /// `reins undo`.
    Undo,
    /// `reins undo --redo`.
    Redo,
    /// `reins apply`.
    Apply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Complete,
    /// Some names were left as they were.
    Partial,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// A new name. If it is `whole`, it stands for all beneath it too, which gets no steps.
    Create {
        path: Bytes,
        #[serde(default, alias = "imported", skip_serializing_if = "std::ops::Not::not")]
        whole: bool,
    },
    Modify {
        path: Bytes,
        was: State,
    },
    Delete {
        path: Bytes,
        was: State,
    },
    Rename {
        from: Bytes,
        to: Bytes,
        inode: u64,
        exchange: bool,
    },
    /// No change: a file that gives another its meaning, as `packed-refs` does a ref.
    Observe {
        path: Bytes,
        was: Option<State>,
    },
}

impl Step {
    /// The name that it acts on. For a rename, the new one.
    pub fn path(&self) -> &Path {
        match self {
            Self::Create { path, .. }
            | Self::Modify { path, .. }
            | Self::Delete { path, .. }
            | Self::Observe { path, .. }
            | Self::Rename { to: path, .. } => path.path(),
        }
    }

    /// The state that it found.
    pub fn was(&self) -> Option<&State> {
        match self {
            Self::Modify { was, .. } | Self::Delete { was, .. } => Some(was),
            Self::Observe { was, .. } => was.as_ref(),
            Self::Create { .. } | Self::Rename { .. } => None,
        }
    }

    /// The names that it changes.
    pub fn changed_paths(&self) -> Vec<&Path> {
        match self {
            Self::Observe { .. } => Vec::new(),
            Self::Rename { from, to, .. } => vec![from.path(), to.path()],
            _ => vec![self.path()],
        }
    }
}

impl Entry {
    /// What a step left in its file, which is not known to be a copy.
    pub fn written(of: u64, state: State) -> Self {
        Self::Written { of, state, copy_of: None }
    }

    /// The line that ends the run, or a session that was interrupted.
    pub fn settled(time: Time) -> Self {
        Self::Settled { time, ending: None, left: Vec::new() }
    }

    /// The step that it is, unless an undo or an apply made it.
    pub fn step_of_run(&self) -> Option<&Step> {
        match self {
            Self::Change { seq, step, .. } if *seq != BY_REINS => Some(step),
            _ => None,
        }
    }

    /// The states that it stores.
    pub fn states_mut(&mut self) -> impl Iterator<Item = &mut State> {
        let (state, files): (_, &mut [_]) = match self {
            Self::Written { state, .. } => (Some(state), &mut []),
            Self::Change { step: Step::Modify { was, .. } | Step::Delete { was, .. }, .. } => {
                (Some(was), &mut [])
            }
            Self::Change { step: Step::Observe { was, .. }, .. } => (was.as_mut(), &mut []),
            Self::Folder { files, .. } => (None, files),
            _ => (None, &mut []),
        };
        state.into_iter().chain(files.iter_mut().map(|(_, state)| state))
    }

    pub(super) fn relocate(&mut self, old: &Path, new: &Path) {
        if let Self::Folder { path, .. } | Self::Written { copy_of: Some(path), .. } = self {
            path.relocate(old, new);
        }
        let Self::Change { step, .. } = self else { return };
        match step {
            Step::Rename { from, to, .. } => {
                from.relocate(old, new);
                to.relocate(old, new);
            }
            Step::Create { path, .. }
            | Step::Modify { path, .. }
            | Step::Delete { path, .. }
            | Step::Observe { path, .. } => path.relocate(old, new),
        }
    }
}
