//! Saves what a change is about to destroy, and writes the journal.
//!
//! For each change the supervisor calls [`Recorder::prepare`], [`Recorder::hold`] and
//! [`Recorder::commit`], then carries it out, and calls [`Recorder::cancel`] if that fails. A file
//! that it opened for writing is reported with [`Recorder::opened`] and [`Recorder::closed`], which
//! is how the run's versions are later told from other people's.

mod checkpoints;
mod interrupted;
mod live;
mod mutation;
mod observing;
mod open_files;
mod originals;
mod own_files;
mod rebuildable;
mod recorder;
mod saving;
mod snapshot;
mod versions;

pub use interrupted::{
    PARKED_PREFIX, TEMPORARY_NAME, is_temporary, remove_temporary_of, unperformed_steps,
};
pub use live::Hold;
pub use mutation::{Authorship, Mutation, Prepared};
pub use open_files::SavedVersion;
pub use own_files::Opening;
pub use rebuildable::{Rebuildable, is_rebuildable_folder};
pub use recorder::Recorder;
pub use snapshot::{Snapshot, TreeChange, TreeChangeKind, TreeChanges};
