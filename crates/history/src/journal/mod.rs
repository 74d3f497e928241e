//! The stored list of changes. docs/undo.md describes the format.

mod read;
mod select;
mod write;

use std::path::Path;

pub use read::{Damage, Journal, JournalSeal, parse_lines, unperformed_steps};
use reins_sys::Sha256;
use serde::{Deserialize, Serialize};
pub use write::{Appender, JournalLock};

use crate::CheckpointKind;
use crate::state::{Bytes, State, Time};

pub const VERSION: u32 = 2;
/// The journal, in the folder of a history.
pub const FILE: &str = "journal.jsonl";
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
    Change { seq: u64, step: Step },
    /// What the step with this `seq` left in its file. For [`BY_REINS`], the step just before.
    Written { of: u64, state: State },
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
    },
    /// A file of saved contents was removed on purpose.
    Dropped { file: String, is_rebuildable: bool },
    /// The workspace was renamed. Earlier lines have its old name.
    Moved { from: Bytes, to: Bytes },
    /// Format 1: the agent starts a command.
    Point { seq: u64, command: String },
    /// Format 1: an undo or a redo starts.
    Undo,
    /// A line that is damaged, cancelled or of no interest to this reader. Never stored.
    #[serde(skip)]
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub kind: SessionKind,
    /// The position that it goes back to.
    pub back_to: usize,
    /// Whether it overwrites other people's edits.
    pub is_forced: bool,
    /// Whether it is limited to some paths.
    pub has_paths: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionKind {
    Undo,
    Redo,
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
    /// A new name. What is `imported` from scratch may have more beneath it.
    Create {
        path: Bytes,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        imported: bool,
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
    /// The state that it stores, if any.
    pub fn state(&self) -> Option<&State> {
        match self {
            Self::Written { state, .. } => Some(state),
            Self::Change { step: Step::Modify { was, .. } | Step::Delete { was, .. }, .. } => {
                Some(was)
            }
            Self::Change { step: Step::Observe { was, .. }, .. } => was.as_ref(),
            _ => None,
        }
    }

    fn state_mut(&mut self) -> Option<&mut State> {
        match self {
            Self::Written { state, .. } => Some(state),
            Self::Change { step: Step::Modify { was, .. } | Step::Delete { was, .. }, .. } => {
                Some(was)
            }
            Self::Change { step: Step::Observe { was, .. }, .. } => was.as_mut(),
            _ => None,
        }
    }

    fn relocate(&mut self, old: &Path, new: &Path) {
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

/// The digits that end a line of format 2: the first four bytes of its entry's SHA-256.
fn checksum(json: &[u8]) -> String {
    hex::encode(&Sha256::of(json)[..4])
}
