//! A change to the tree, before it happens.

use std::io;
use std::path::{Path, PathBuf};

use crate::journal::{State, Step};
use crate::saved::{Adoption, Subject};

/// Something that is about to happen to a name. One system call may make several.
#[derive(Clone, Copy)]
pub enum Mutation<'a> {
    /// It is created.
    Create(&'a Path),
    /// A file or tree arrives there whole, as from somewhere that is not tracked.
    Import(&'a Path),
    /// Its content may change.
    Content(Subject<'a>),
    /// Its mode, owner, times or attributes change.
    Metadata(Subject<'a>),
    /// It is removed, or replaced by a later mutation of the same call.
    Delete(Subject<'a>),
    /// It leaves, with everything beneath it, for somewhere that is not tracked.
    Export(Subject<'a>),
    /// It moves to a free name.
    Rename(Subject<'a>, &'a Path),
    /// It swaps places with another.
    Exchange(Subject<'a>, &'a Path),
}

/// Mutations whose old contents are saved, ready for the journal.
#[derive(Default)]
pub struct Prepared {
    /// The first file that could not be saved, and why. Going ahead loses it.
    pub unsaved: Option<(PathBuf, String)>,
    pub(super) steps: Vec<Step>,
    pub(super) adoptions: Vec<Adoption>,
    /// How many undos of the live run had been noticed when the contents were saved.
    pub(super) undos_seen: u64,
    /// What the last step will leave, where that is known beforehand.
    pub(crate) result: Option<State>,
    /// Whether the steps may be a person's work.
    pub(super) is_uncertain: bool,
}

impl Prepared {
    /// Whether a content of the run's own was dropped, for want of room.
    pub(crate) fn has_dropped_content(&self) -> bool {
        self.steps.iter().any(|step| match step {
            Step::Modify { was, .. } | Step::Delete { was, .. } => was.content.is_missing(),
            _ => false,
        })
    }

    pub(super) fn note_unsaved(&mut self, path: &Path, error: &io::Error) {
        self.unsaved.get_or_insert_with(|| (path.to_owned(), error.to_string()));
    }
}

/// Who wrote the content that is saved.
#[derive(Clone, Copy, PartialEq)]
pub enum Authorship {
    /// The recorder knows, since it is the run's own.
    Remembered,
    /// An undo has found that the run did.
    Run,
    /// An undo or an apply cannot tell that the run did.
    Other,
}
