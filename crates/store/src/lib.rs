//! The runs of one user, as they are on disk.
//!
//! - [`Runs`] is the state folder. It makes runs, finds them, and removes what they saved once
//!   their retention is over.
//! - [`RunDir`] is one run's folder, and the only type that knows the names in it.
//! - [`Changes`] shows, undoes and applies what a run changed, whether that is journalled, staged
//!   or already collected.
//! - [`Story`] is the one fold of a run's log that every view uses. Each [`Turn`] of it is a
//!   prompt, with its commands, files, hosts and refusals.
//! - [`Prompts`] numbers the turns of all of a repository's runs.
//! - [`RecordFilter`] picks records from a run's log.
//!
//! Nothing here prints, and nothing here judges an action.
//!
//! ```
//! use reins_store::{Moment, NewRun, Runs};
//!
//! let folder = tempfile::tempdir()?;
//! let runs = Runs::new(folder.path().join("state"));
//! let mut new = NewRun::new(folder.path(), "make test", "generic");
//! new.name = Some("tests");
//! runs.create(&new)?;
//!
//! let changes = runs.find("tests")?.changes()?;
//! assert!(changes.differences(Moment::Start, &[])?.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod changes;
mod clone;
mod command;
mod details;
mod error;
mod file_groups;
mod filter;
mod info;
mod invocation;
mod masked;
mod outcome;
mod ports;
mod records;
mod retention;
mod run_dir;
mod runs;
mod stage_ending;
mod stamp;
mod story;
mod undo_step;
mod uneventful;

pub use changes::{ApplyRequest, Changes, ChangesKind, Verification};
pub use command::command_text;
pub use error::{Error, Result};
pub use file_groups::{FileGroup, FileGroups, names_of, some_of};
pub use filter::RecordFilter;
pub use info::{RunInfo, RunState};
pub use invocation::Invocation;
pub use outcome::{RunOutcome, TakenBack};
pub use records::seal_record;
pub use reins_history::{
    Checkpoint, CheckpointKind, Difference, FileDiff, Listing, Outcome, Preview, RefMove,
    Report as Undone, SessionKind, SessionSummary, Target as Moment, UndoRequest, UndoState,
};
pub use retention::{Collected, Collection};
pub use run_dir::RunDir;
pub use runs::{NewRun, Runs};
pub use stage_ending::StageEnding;
pub use stamp::Stamp;
pub use story::{
    Event, Expiry, FileDetail, Host, Hosts, MovedRef, Prompts, Story, Turn, TurnCommand,
    TurnEffect, TurnFile, TurnRefusal, UndoPoint,
};
pub use undo_step::undo_step;
