//! A file that the run has created among many, as in an install or a checkout. Its creator does not
//! wait while it is opened and watched: it is found again by its name, in the next batch.

use std::fs::{File, Metadata};
use std::io;
use std::time::{Duration, Instant};

use reins_history::Opening;
use rustix::fs::OFlags;

use super::version::{Author, VersionLog};
use crate::support::{file_id, open_quietly};

/// This many new files, each soon after the last, are no longer a person's or a model's edits.
const MIN_FILES_IN_BULK: u32 = 200;
const MAX_GAP: Duration = Duration::from_millis(100);

pub struct NewFile {
    pub author: Author,
    pub opening: Opening,
    /// As it was created.
    pub metadata: Metadata,
}

/// Tells whether the run is making files in bulk.
pub struct CreationRate {
    count: u32,
    latest: Instant,
}

impl NewFile {
    /// Opens it for reading. `None` if it has no version, since nobody may read it, or since
    /// someone else has replaced or moved it. Undo then leaves what has its name.
    pub fn open(&self, log: &VersionLog) -> io::Result<Option<File>> {
        let path = &self.author.path;
        let file = open_quietly(path, OFlags::NOFOLLOW).ok();
        let found = file.as_ref().map_or_else(|| path.symlink_metadata(), File::metadata);
        if found.is_ok_and(|found| self.is_same_file(&found)) {
            return Ok(file);
        }
        log.recorder.end_change_earlier(&self.opening, &self.metadata, None).map(|()| None)
    }

    fn is_same_file(&self, found: &Metadata) -> bool {
        file_id(found) == file_id(&self.metadata)
            && found.created().ok() == self.metadata.created().ok()
    }
}

impl CreationRate {
    pub fn new() -> Self {
        Self { count: 0, latest: Instant::now() }
    }

    /// Counts a new file, and returns whether it is one of very many.
    pub fn count(&mut self) -> bool {
        let now = Instant::now();
        let follows_closely = now - std::mem::replace(&mut self.latest, now) < MAX_GAP;
        self.count = if follows_closely { self.count.saturating_add(1) } else { 1 };
        self.count > MIN_FILES_IN_BULK
    }
}
