//! Saves each file just before a run changes it, so that any part of the run can be shown, undone
//! or committed. There is no snapshot, and no scan of the tree while the run lasts.
//!
//! - A [`Recorder`] writes a *journal*: every change to a name, with the state before it, and the
//!   version that the run left. Checkpoints in it mark prompts and commands.
//! - A [`History`] reads it. Playing it forwards tells the run's versions from other people's
//!   edits, and playing it backwards gives the tree at an earlier moment. From those comes a plan
//!   of [`Difference`]s, in which edits are merged and repositories go back ref by ref.
//! - An undo is itself journalled, which is why it can be interrupted, repeated and undone.
//! - A [`Stage`] holds the changes of a run that worked on a copy-on-write view.
//!
//! ```
//! use reins_history::{History, Location, Mutation, Recorder, Subject, UndoRequest};
//!
//! let scratch = tempfile::tempdir()?;
//! let path = scratch.path().canonicalize()?.join("notes.txt");
//! std::fs::write(&path, "years of work")?;
//!
//! let mut location = Location::default();
//! location.folder = scratch.path().join("history");
//! let recorder = Recorder::new(location.folder.clone(), 1 << 20);
//! let file = std::fs::File::open(&path)?;
//! let subject = Subject { file: &file, facts: &file.metadata()?, path: &path };
//! recorder.commit(1, recorder.prepare(&[Mutation::Delete(subject)]))?;
//! std::fs::remove_file(&path)?;
//!
//! History::read(&location)?.take_back(&UndoRequest::default())?;
//! assert_eq!(std::fs::read_to_string(&path)?, "years of work");
//! # Ok::<(), std::io::Error>(())
//! ```

mod authors;
mod checkpoints;
mod compare;
mod compat;
mod contents;
mod diff;
mod difference;
mod disk;
mod history;
mod journal;
mod limits;
mod merge;
mod past;
mod plan;
mod recorder;
mod repository;
mod restore;
mod stage;
mod stage_notes;
mod state;
mod target;
#[cfg(test)]
mod testing;
mod timeline;

pub use checkpoints::Checkpoint;
pub use compat::{Change, Moment, RestorePoint, Undone};
pub use diff::{FileDiff, diff_by, diff_in, pair_renames, unified};
pub use difference::{Difference, Outcome};
pub use history::{History, Location, UndoRequest};
#[doc(hidden)]
pub use journal::FILE as JOURNAL_FILE;
pub use journal::{Damage, JournalSeal};
#[doc(hidden)]
pub use recorder::is_rebuildable_folder;
pub use recorder::{Hold, Mutation, Opening, Prepared, Recorder, Subject};
pub use reins_git::{Committer, is_inside_git_folder, is_refresh};
pub use restore::Report;
pub use stage::Stage;
#[doc(hidden)]
pub use stage_notes::StageNotes;
#[doc(hidden)]
pub use state::Bytes;
pub use timeline::{CheckpointKind, Target};

/// The folder, inside a run's, that holds its journal and saved contents.
pub const FOLDER: &str = "history";
