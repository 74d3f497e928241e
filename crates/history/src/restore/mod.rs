//! Carries out a plan. Every step is journalled before its effect, like a run's, and each file is
//! replaced by a rename. So the work can be interrupted, repeated and undone.

mod create;
mod files;
mod git;
mod metadata;
mod order;
mod report;
mod restorer;
mod sessions;
mod steps;

pub use report::{Report, StalePreview};
