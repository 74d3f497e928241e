//! Works out what a run changed, and what an undo is to do. Nothing here changes a file.
//!
//! A `scope` picks the steps in question. Playing them forwards (`authors`) tells the run's
//! versions from other people's edits, and playing them backwards (`past`) gives the earlier tree.
//! `compare` sets that against the present, name by name, and `planner` decides each name.

mod authors;
mod checkpoints;
mod compare;
mod diff;
mod difference;
mod draft;
mod fingerprint;
mod git;
mod history;
mod merge;
mod new_times;
mod only_copies;
mod past;
mod planner;
mod queries;
mod request;
mod run_times;
mod scope;
mod uncertain;

pub use authors::{Authors, Expected};
pub use checkpoints::{Checkpoint, SessionSummary, UndoState};
pub use diff::{FileDiff, diff_by, pair_renames, unified};
pub use difference::{Difference, Outcome, has_same_metadata, is_within, leads_to};
pub use fingerprint::fingerprint;
pub use git::{RefMove, read_index, ref_moves, with_whole_repositories};
pub use history::{FOLDER, History, Location, RunLog};
pub use new_times::give_new_times;
pub use planner::Plan;
pub use queries::{Listing, Preview, UndoPlan};
pub use request::{Target, UndoRequest};
