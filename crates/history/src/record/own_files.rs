//! What a recorder remembers of the files that the run has written.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

use foldhash::HashMap;

use super::checkpoints::Epoch;
use crate::journal::{Blob, Digest, Identity, Time, identity_of};

/// Forgetting is safe: a file that is not known to be the run's is saved as someone else's.
pub const MAX_REMEMBERED: usize = 100_000;

/// What is about to become of the file that is saved.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// It goes on existing, and may be changed.
    Stays,
    /// Another file takes its name.
    Replaced,
    Deleted,
}

/// A file that the run has opened for writing. See [`Recorder::opened`](crate::Recorder::opened).
#[derive(Clone, Debug)]
pub struct Opening {
    pub(super) seq: u64,
    pub(super) path: PathBuf,
    /// Whether that open created it.
    pub is_new: bool,
}

/// Whether a content must be saved before it is lost.
pub enum Ownership {
    /// The run did not write it.
    Others,
    /// The run wrote it, and a checkpoint may need it.
    Needed,
    /// The run wrote it since the last checkpoint.
    NotNeeded,
    /// It has not changed since it was saved.
    Saved(Blob),
}

#[derive(Default)]
pub struct OwnFiles {
    pub(super) files: HashMap<Identity, OwnFile>,
    /// Large files as they were last copied: their `ctime`, and the copy.
    pub(super) copies: HashMap<Identity, (Time, Blob)>,
    /// The files whose latest version was one too many to save, and so has only a hash.
    pub(super) unsaved: HashMap<Identity, (Opening, Digest)>,
}

pub struct OwnFile {
    /// The step that last opened it.
    pub(super) seq: u64,
    pub(super) written_in: Epoch,
    /// When the run created it, if it did.
    pub(super) created_in: Option<Epoch>,
    /// How often it has been opened in that epoch.
    pub(super) versions: u32,
    /// `None` while it may still be open.
    pub(super) closed: Option<Closed>,
    /// Whether the run has removed a name of it.
    pub(super) is_deleted: bool,
}

pub struct Closed {
    pub(super) digest: Digest,
    pub(super) modified: Option<SystemTime>,
    pub(super) saved: Option<Blob>,
}

impl OwnFiles {
    pub fn note_deleted(&mut self, identity: Identity) {
        if let Some(file) = self.files.get_mut(&identity) {
            file.is_deleted = true;
        }
    }

    pub fn note_copy(&mut self, metadata: &Metadata, blob: Blob) {
        if self.copies.len() >= MAX_REMEMBERED {
            self.copies.clear();
        }
        self.copies.insert(identity_of(metadata), (changed(metadata), blob));
    }
}

pub fn changed(metadata: &Metadata) -> Time {
    (metadata.ctime(), metadata.ctime_nsec())
}
