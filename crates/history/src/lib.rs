//! Saves each file just before a run changes it, so that any part of the run can be shown or
//! undone. There is no snapshot, and no scan of the tree while the run lasts.
//!
//! Each module uses only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `journal` | The stored list of changes, checkpoints and undos |
//! | `saved` | Contents, saved and on disk |
//! | `record` | A [`Recorder`] saves old contents and writes the journal |
//! | `plan` | A [`History`] tells the run's work from other people's, and decides what an undo does |
//! | `restore` | Carries out a plan, journalling that too |
//! | `stage` | A [`Stage`] holds the changes of a run that worked on a copy-on-write view |
//!
//! ```
//! use reins_history::{History, Location, Mutation, Recorder, Subject, UndoRequest};
//!
//! let scratch = tempfile::tempdir()?;
//! let path = scratch.path().canonicalize()?.join("notes.txt");
//! std::fs::write(&path, "years of work")?;
//!
//! let location = Location { folder: scratch.path().join("history"), ..Location::default() };
//! let recorder = Recorder::new(location.folder.clone(), 1 << 20);
//! let file = std::fs::File::open(&path)?;
//! let subject = Subject { file: &file, metadata: &file.metadata()?, path: &path };
//! recorder.commit(1, recorder.prepare(&[Mutation::Delete(subject)]))?;
//! std::fs::remove_file(&path)?;
//!
//! History::open(&location)?.take_back(&UndoRequest::default())?;
//! assert_eq!(std::fs::read_to_string(&path)?, "years of work");
//! # Ok::<(), std::io::Error>(())
//! ```

mod journal;
mod plan;
mod record;
mod restore;
mod saved;
mod stage;

pub use journal::{Bytes, CheckpointKind, Damage, FILE as JOURNAL_FILE, JournalSeal, SessionKind};
pub use plan::{
    Checkpoint, Difference, FOLDER, FileDiff, History, Listing, Location, Outcome, Preview,
    RefMove, RunLog, SessionSummary, Target, UndoRequest, UndoState, diff_by, fingerprint,
    pair_renames, unified,
};
pub use record::{
    Hold, Mutation, Opening, Prepared, Recorder, SavedVersion, Snapshot, TreeChange,
    TreeChangeKind, TreeChanges, is_rebuildable_folder,
};
pub use restore::{Report, StalePreview};
pub use saved::Subject;
pub use stage::{Layer, Stage, StageNotes};
