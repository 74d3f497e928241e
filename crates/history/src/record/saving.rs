//! Decides whether a file's content is saved, and how.
//!
//! What the run did not write is saved, or the caller is told so that it can ask a person. What
//! the run wrote, and build output, is saved where a checkpoint needs it and there is room.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering;

use reins_sys::LogError;
use rustix::fs::OFlags;

use super::mutation::{Authorship, Mutation, Prepared};
use super::own_files::{Fate, Ownership};
use super::recorder::Recorder;
use crate::journal::{Blob, Content, Digest, State, Step};
use crate::saved::{self, Disk, MAX_PACKED_SIZE, Priority, Subject, read_all};

impl Recorder {
    /// Saves what the mutations would destroy. This can be slow, and needs no lock.
    pub fn prepare(&self, mutations: &[Mutation<'_>]) -> Prepared {
        self.prepare_as(mutations, Authorship::Remembered)
    }

    pub(crate) fn prepare_as(&self, mutations: &[Mutation<'_>], author: Authorship) -> Prepared {
        let undos_seen = self.undos_seen.load(Ordering::SeqCst);
        let mut prepared = Prepared { undos_seen, ..Prepared::default() };
        for (index, mutation) in mutations.iter().enumerate() {
            let step = match *mutation {
                Mutation::Create(path) => Step::Create { path: path.into(), whole: false },
                Mutation::Import(path) => Step::Create { path: path.into(), whole: true },
                Mutation::Metadata(file) | Mutation::Content(file) if self.is_nameless(file) => {
                    // A deleted file can still be changed through a descriptor.
                    if let Err(error) = self.disown(file) {
                        prepared.note_unsaved(file.path, &error);
                    }
                    continue;
                }
                Mutation::Metadata(file) => {
                    let attributes = saved::attributes(file.file);
                    let was = State::new(file.metadata, attributes, Content::Untouched);
                    Step::Modify { path: file.path.into(), was }
                }
                Mutation::Content(file) => {
                    let was = self.save(file, Fate::Stays, author, &mut prepared);
                    Step::Modify { path: file.path.into(), was }
                }
                Mutation::Delete(file) => {
                    let is_replaced = index + 1 < mutations.len();
                    let fate = if is_replaced { Fate::Replaced } else { Fate::Deleted };
                    let was = self.save(file, fate, author, &mut prepared);
                    Step::Delete { path: file.path.into(), was }
                }
                Mutation::Export(top) => {
                    self.save_beneath(top, &mut prepared);
                    let was = self.save(top, Fate::Stays, author, &mut prepared);
                    Step::Delete { path: top.path.into(), was }
                }
                Mutation::Rename(from, to) | Mutation::Exchange(from, to) => Step::Rename {
                    from: from.path.into(),
                    to: to.into(),
                    inode: from.metadata.ino(),
                    exchange: matches!(mutation, Mutation::Exchange(..)),
                },
            };
            prepared.steps.push(step);
        }
        prepared
    }

    pub(super) fn save(
        &self,
        subject: Subject<'_>,
        fate: Fate,
        author: Authorship,
        prepared: &mut Prepared,
    ) -> State {
        let metadata = subject.metadata;
        let mut readable = None;
        let content = if metadata.is_symlink() {
            saved::link_target(subject.file)
        } else if metadata.is_file() {
            saved::reopen(subject.file, OFlags::RDONLY).and_then(|file| {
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
        let attributes = saved::attributes(readable.as_ref().unwrap_or(subject.file));
        State::new(metadata, attributes, content)
    }

    fn disown(&self, subject: Subject<'_>) -> io::Result<()> {
        if !self.writer.is_adopted(subject.metadata) {
            return Ok(());
        }
        self.writer.disown(&saved::reopen(subject.file, OFlags::RDONLY)?)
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
        if subject.metadata.len() <= MAX_PACKED_SIZE {
            let bytes = read_all(subject.file, subject.metadata)?;
            small = Some((Digest::of_bytes(&bytes), bytes));
        }
        let digest = small.as_ref().map(|(digest, _)| *digest);
        let ownership = match author {
            Authorship::Remembered => self.ownership(subject.metadata, digest, fate),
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
            Some((digest, bytes)) => self.writer.pack(bytes, *digest, priority),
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
        let Subject { file, metadata, .. } = subject;
        // Through another name or an open descriptor, an adopted file could still be changed. So
        // it is copied unless the kernel says that nobody is writing it.
        let can_adopt = fate != Fate::Stays
            && metadata.nlink() == 1
            && reins_sys::file::has_writers(file.as_fd()) == Ok(false);
        if can_adopt
            && let Some((blob, adoption)) =
                self.writer.adopt(file, metadata, priority).log_error("keep a file by a hard link")
        {
            prepared.adoptions.extend(adoption);
            return Ok(blob);
        }
        let blob = self.writer.copy(file, metadata, priority)?;
        if fate == Fate::Stays {
            self.own_files.lock().note_copy(metadata, blob);
        }
        Ok(blob)
    }

    fn is_nameless(&self, subject: Subject<'_>) -> bool {
        match subject.metadata.nlink() {
            0 => true,
            1 => self.writer.is_adopted(subject.metadata),
            _ => false,
        }
    }

    fn save_beneath(&self, top: Subject<'_>, prepared: &mut Prepared) {
        let first = prepared.steps.len();
        let walked = Disk::default().walk(top.path, &mut |found| {
            let was = self.save(found.subject(), Fate::Stays, Authorship::Remembered, prepared);
            prepared.steps.push(Step::Delete { path: found.path.as_path().into(), was });
            Ok(())
        });
        // What is in a folder goes before the folder does.
        prepared.steps[first..].reverse();
        if let Err(error) = walked {
            prepared.note_unsaved(top.path, &error);
        }
    }
}
