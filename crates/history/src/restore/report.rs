//! What came of an undo or an apply.

use std::fmt;
use std::path::PathBuf;

use crate::plan::{Difference, RefMove};

/// What an undo or an apply did.
#[derive(Debug, Default)]
pub struct Report {
    /// The names that were changed as planned.
    pub restored: Vec<Difference>,
    /// The names that were not, and why.
    pub left: Vec<(PathBuf, String)>,
    /// The branches and tags that moved.
    pub refs: Vec<RefMove>,
    /// The record of the prompt or command, if the undo was of just one.
    pub checkpoint: Option<u64>,
    /// Build output that was not saved, and so has to be built again.
    pub to_rebuild: Vec<PathBuf>,
    /// Large files of the run's that were not saved, for want of room. A redo will lack them.
    pub discarded: Vec<PathBuf>,
    /// Other things to tell the person, as sentences.
    pub notes: Vec<String>,
    /// Sentences about the damaged parts of the journal.
    pub damage: Vec<String>,
}

/// The error of an undo that did nothing, because it no longer matches its preview.
#[derive(Debug)]
pub struct StalePreview;

impl fmt::Display for StalePreview {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("files have changed since the preview, so nothing was done")
    }
}

impl std::error::Error for StalePreview {}
