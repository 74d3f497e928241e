//! Splits the writes to a file that stays open into several changes: one for each checkpoint, and
//! one after each write by someone else.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;

use super::mutation::{Authorship, Prepared};
use super::own_files::{Fate, Opening};
use super::recorder::Recorder;
use crate::journal::{Content, Digest, Entry, State, Step, identity_of};
use crate::saved::{Priority, Subject};

/// The run waits while a version is copied, so a larger file has only its size and time noted.
const MAX_SAVED_SIZE: u64 = 256 << 20;
/// A larger file is compared by its size and time alone.
const MAX_COMPARED_SIZE: u64 = 1 << 20;

/// What an open file held between two changes.
pub struct SavedVersion(State);

impl SavedVersion {
    /// Whether the file looks unchanged.
    pub fn has_size_and_time_of(&self, now: &Metadata) -> bool {
        self.0.size == Some(now.len()) && self.0.modified == (now.mtime(), now.mtime_nsec())
    }

    /// Whether a small file is unchanged. True for a large one.
    pub fn has_content_of(&self, file: &File) -> io::Result<bool> {
        match self.0.content.digest() {
            Some(digest) if digest.length <= MAX_COMPARED_SIZE => {
                Ok(digest == Digest::of_file(file)?)
            }
            _ => Ok(true),
        }
    }
}

impl Recorder {
    /// Ends the change `opening` with what the file holds now, though it stays open.
    pub fn end_change(&self, opening: &Opening, subject: Subject<'_>) -> io::Result<SavedVersion> {
        let version = self.save_open(subject, Authorship::Run);
        self.write([Entry::written(opening.seq, version.0.clone())])?;
        Ok(version)
    }

    /// Ends the change `opening` with what the file held before someone else wrote to it. With
    /// no `bytes`, their write cannot be told from the run's, and undo leaves the file.
    pub fn end_change_earlier(
        &self,
        opening: &Opening,
        metadata: &Metadata,
        bytes: Option<&[u8]>,
    ) -> io::Result<()> {
        let matches_nothing = Digest { length: metadata.len(), hash: [0; 32], sparse: false };
        let content = bytes.map_or(Content::Hashed(matches_nothing), |bytes| {
            let digest = Digest::of_bytes(bytes);
            let saved = self.writer.pack(bytes, digest, Priority::OwnSmall);
            saved.map_or(Content::Hashed(digest), Content::Saved)
        });
        self.write([Entry::written(opening.seq, State::new(metadata, Vec::new(), content))])
    }

    /// Saves an open file that someone else has written to.
    pub fn save_others(&self, subject: Subject<'_>) -> SavedVersion {
        self.own_files.lock().files.remove(&identity_of(subject.metadata));
        self.save_open(subject, Authorship::Other)
    }

    /// Journals that the run has gone on writing to a file that held `version`. `seq` is the
    /// change's record. As with [`Recorder::hold`], one thread at a time may call this.
    pub fn begin_change(
        &self,
        seq: u64,
        version: &SavedVersion,
        subject: Subject<'_>,
    ) -> io::Result<Option<Opening>> {
        let _hold = self.wait_for_undo()?;
        let step = Step::Modify { path: subject.path.into(), was: version.0.clone() };
        self.commit(seq, Prepared { steps: vec![step], ..Prepared::default() })?;
        Ok(self.opened(subject.path, subject.metadata))
    }

    fn save_open(&self, subject: Subject<'_>, author: Authorship) -> SavedVersion {
        if subject.metadata.len() > MAX_SAVED_SIZE {
            return SavedVersion(State::new(subject.metadata, Vec::new(), Content::Lost));
        }
        SavedVersion(self.save(subject, Fate::Stays, author, &mut Prepared::default()))
    }
}
