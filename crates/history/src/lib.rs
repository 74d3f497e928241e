//! Saves each file just before a run changes it, so that any part of the run can be shown, undone
//! or committed. There is no snapshot, and no scan of the tree while the run lasts.
//!
//! A journal lists every change to a name, with the old state. An undo is itself written to the
//! journal, which is why it can be interrupted, repeated and undone.

mod contents;
mod diff;
mod disk;
mod git;
mod journal;
mod past;
mod plan;
mod recorder;
mod stage;
mod undo;

#[doc(hidden)]
pub use diff::diff_in;
pub use diff::{FileDiff, unified};
pub use git::Committer;
#[doc(hidden)]
pub use journal::Bytes;
pub use plan::{Difference, History, Moment, Outcome, RestorePoint};
pub use recorder::{Change, Prepared, Recorder, Subject};
pub use stage::Stage;
pub use undo::Undone;

/// The folder, inside a run's, that holds its journal and saved contents.
pub const FOLDER: &str = "history";
