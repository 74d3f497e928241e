//! The changes of a run that worked on a copy-on-write view, in overlayfs's layout.

mod conflicts;
mod copy;
mod folder;
mod git;
mod json;
mod notes;
mod walk;

pub use folder::{Layer, Stage};
pub use notes::StageNotes;
