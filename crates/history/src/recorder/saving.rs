//! Decides whether a file's content is saved, and how.
//!
//! What the run did not write is saved, or the caller is told so that it can ask a person. What
//! the run wrote, and build output, is saved where a checkpoint needs it and there is room.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use reins_sys::LogError;
use rustix::fs::OFlags;

use super::versions::Ownership;
use super::{Prepared, Recorder, Subject};
use crate::contents::{Digest, Priority};
use crate::disk;
use crate::state::{Blob, Content, State};

/// Files up to this size go into a pack.
pub const MAX_PACKED_SIZE: u64 = 128 << 10;

/// What is about to become of the file that is saved.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// It goes on existing, and may be changed.
    Stays,
    /// Another file takes its name.
    Replaced,
    Deleted,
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

impl Recorder {
    pub(super) fn save(
        &self,
        subject: Subject<'_>,
        fate: Fate,
        author: Authorship,
        prepared: &mut Prepared,
    ) -> State {
        let metadata = subject.facts;
        let mut readable = None;
        let content = if metadata.is_symlink() {
            disk::link_target(subject.file)
        } else if metadata.is_file() {
            disk::reopen(subject.file, OFlags::RDONLY).and_then(|file| {
                let file = readable.insert(file);
                self.save_content(Subject { file, ..subject }, fate, author, prepared)
            })
        } else {
            Ok(Content::Untouched)
        };
        let content = content.unwrap_or_else(|error| {
            prepared.note_unsaved(subject.path, &error);
            Content::Lost
        });
        let attributes = disk::attributes(readable.as_ref().unwrap_or(subject.file));
        State::new(metadata, attributes, content)
    }

    pub(super) fn disown(&self, subject: Subject<'_>) -> io::Result<()> {
        if !self.saver.is_adopted(subject.facts) {
            return Ok(());
        }
        self.saver.disown(&disk::reopen(subject.file, OFlags::RDONLY)?)
    }

    /// Fails only if the content is essential. `subject` is open for reading.
    fn save_content(
        &self,
        subject: Subject<'_>,
        fate: Fate,
        author: Authorship,
        prepared: &mut Prepared,
    ) -> io::Result<Content> {
        let mut small = None;
        if subject.facts.len() <= MAX_PACKED_SIZE {
            let bytes = read_all(subject.file, subject.facts)?;
            small = Some((Digest::of_bytes(&bytes), bytes));
        }
        let digest = small.as_ref().map(|(digest, _)| *digest);
        let ownership = match author {
            Authorship::Remembered => self.ownership(subject.facts, digest, fate),
            Authorship::Run => Ownership::Needed,
            Authorship::Other => Ownership::Others,
        };
        let is_rebuildable = self.rebuildable.contains(subject.path);
        let unsaved = match digest {
            _ if is_rebuildable => Content::Rebuildable,
            Some(digest) => Content::Hashed(digest),
            None => Content::Lost,
        };
        let priority = match ownership {
            Ownership::Saved(blob) => return Ok(Content::Saved(blob)),
            Ownership::NotNeeded => return Ok(unsaved),
            _ if is_rebuildable => Priority::Rebuildable,
            Ownership::Others => Priority::Essential,
            Ownership::Needed if small.is_some() => Priority::OwnSmall,
            Ownership::Needed => Priority::OwnLarge,
        };
        let saved = match &small {
            Some((digest, bytes)) => self.saver.pack(bytes, *digest, priority),
            None => self.save_large(subject, fate, priority, prepared),
        };
        if priority == Priority::Essential {
            return saved.map(Content::Saved);
        }
        Ok(saved.log_error("save a content that can be spared").map_or(unsaved, Content::Saved))
    }

    fn save_large(
        &self,
        subject: Subject<'_>,
        fate: Fate,
        priority: Priority,
        prepared: &mut Prepared,
    ) -> io::Result<Blob> {
        let Subject { file, facts: metadata, .. } = subject;
        // Through another name or an open descriptor, an adopted file could still be changed.
        let can_adopt = fate != Fate::Stays
            && metadata.nlink() == 1
            && reins_sys::file::has_writers(file.as_fd()) != Ok(true);
        if can_adopt
            && let Some((blob, adoption)) =
                self.saver.adopt(file, metadata, priority).log_error("keep a file by a hard link")
        {
            prepared.adoptions.extend(adoption);
            return Ok(blob);
        }
        let blob = self.saver.copy(file, metadata, priority)?;
        if fate == Fate::Stays {
            self.own_files.lock().note_copy(metadata, blob);
        }
        Ok(blob)
    }
}

/// Reads a file that is expected to be as long as its metadata says.
pub fn read_all(mut file: &File, metadata: &Metadata) -> io::Result<Vec<u8>> {
    // One more byte than expected shows the end of the file without a second call.
    let mut bytes = vec![0; metadata.len() as usize + 1];
    if file.read_at(&mut bytes, 0)? as u64 == metadata.len() {
        bytes.pop();
        return Ok(bytes);
    }
    bytes.clear();
    io::Seek::rewind(&mut file)?;
    // A file that is still growing is not followed for ever.
    file.take(file.metadata()?.len()).read_to_end(&mut bytes)?;
    Ok(bytes)
}
