//! What the run itself wrote. Each version is journalled with its hash, and a text with its
//! content too, which is the base of a merge if someone else edits it later.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reins_git::is_inside_git_folder;
use reins_git::layout::looks_like_object;
use reins_sys::LogError;
use rustix::fs::OFlags;

use super::originals;
use super::own_files::{Closed, Fate, MAX_REMEMBERED, Opening, OwnFile, Ownership, changed};
use super::recorder::{RecentKind, Recorder};
use crate::journal::{Blob, Bytes, Content, Digest, Entry, State, identity_of};
use crate::saved::{
    self, Disk, Found, MAX_MERGED_SIZE, MAX_PACKED_SIZE, Priority, is_text, read_all,
};

/// How many versions of a small file are saved from one command.
const MAX_VERSIONS: u32 = 16;
/// A larger file that the run makes and deletes within one prompt is not kept.
const MAX_TEMPORARY_SIZE: u64 = 8 << 20;

impl Recorder {
    /// Notes that the change just committed for `path` opened this file for writing. `None` if
    /// there was no such change.
    pub fn opened(&self, path: &Path, metadata: &Metadata) -> Option<Opening> {
        let step = self.recent_step(path)?;
        let epoch = self.checkpoints.lock().epoch;
        let mut own = self.own_files.lock();
        if own.files.len() >= MAX_REMEMBERED {
            own.files.clear();
        }
        let identity = identity_of(metadata);
        own.unsaved.remove(&identity);
        let earlier = own.files.remove(&identity).filter(|_| step.kind == RecentKind::Modified);
        let file = OwnFile {
            seq: step.seq,
            written_in: epoch,
            created_in: match &earlier {
                Some(earlier) => earlier.created_in,
                None if step.kind == RecentKind::Created => Some(epoch),
                None => None,
            },
            versions: match &earlier {
                Some(earlier) if earlier.written_in == epoch => earlier.versions + 1,
                _ => 1,
            },
            closed: None,
            is_deleted: false,
        };
        own.files.insert(identity, file);
        Some(Opening { seq: step.seq, is_new: step.kind == RecentKind::Created, path: step.path })
    }

    /// Journals what the run left in a file, once nobody has it open for writing. `file` is open
    /// for reading. Returns the content's SHA-256 and length, unless the file is sparse.
    pub fn closed(&self, opening: &Opening, file: &File) -> io::Result<Option<([u8; 32], u64)>> {
        let metadata = file.metadata()?;
        let identity = identity_of(&metadata);
        let known = self.own_files.lock().files.get(&identity).map(|f| (f.versions, f.is_deleted));
        let (versions, is_deleted) = known.unwrap_or((0, true));
        // If someone else has replaced the file already, only this version tells their edit.
        let is_temporary = metadata.nlink() == 0 && is_deleted;
        let is_wanted = !is_temporary && self.is_merge_base(&opening.path, &metadata);
        let allowance = if metadata.len() <= MAX_PACKED_SIZE { MAX_VERSIONS } else { 1 };
        let (digest, saved) = if is_wanted && versions <= allowance {
            self.save_version(&opening.path, file, &metadata)?
        } else {
            (Digest::of_file(file)?, None)
        };

        let mut own = self.own_files.lock();
        if let Some(file) = own.files.get_mut(&identity).filter(|file| file.seq == opening.seq) {
            file.closed = Some(Closed { digest, modified: metadata.modified().ok(), saved });
            if is_wanted && versions > allowance && own.unsaved.len() < MAX_REMEMBERED {
                own.unsaved.insert(identity, (opening.clone(), digest));
            }
        }
        drop(own);
        if !is_temporary {
            let content = saved.map_or(Content::Hashed(digest), Content::Saved);
            let state = State::new(&metadata, Vec::new(), content);
            let copy_of = self.original_of(&opening.path, digest);
            self.write([Entry::Written { of: opening.seq, state, copy_of }])?;
        }
        Ok(if digest.sparse { None } else { Some((digest.hash, digest.length)) })
    }

    /// Notes that the run reads a file that it did not write, and may copy it.
    pub fn note_read(&self, path: &Path, size: u64) {
        self.read_files.lock().add(path, size);
    }

    fn original_of(&self, copy: &Path, digest: Digest) -> Option<Bytes> {
        let candidates = self.read_files.lock().candidates(copy, digest.length);
        if candidates.is_empty() || is_inside_git_folder(copy) || self.rebuildable.contains(copy) {
            return None;
        }
        let original = candidates.iter().find(|path| originals::has_content(path, digest))?;
        Some(original.as_path().into())
    }

    /// Journals what the change just committed for `path` has put there without opening it: a
    /// symlink, a hard link, or a file or folder moved in from scratch.
    pub fn placed(&self, path: &Path) -> io::Result<()> {
        let Some(step) = self.recent_step(path) else { return Ok(()) };
        let metadata = path.symlink_metadata()?;
        let is_small_import =
            step.kind == RecentKind::Imported && metadata.len() <= MAX_MERGED_SIZE;
        if metadata.is_file()
            && (is_small_import || self.is_merge_base(path, &metadata))
            && let Some(found) = Disk::default().find(path)?
        {
            let opening = Opening { seq: step.seq, path: step.path, is_new: false };
            self.closed(&opening, &saved::reopen(&found.file, OFlags::RDONLY)?)?;
        } else if metadata.is_dir() && step.kind == RecentKind::Imported {
            self.list_folder(step.seq, path)?;
        } else if metadata.is_symlink() {
            let target = path.read_link()?.as_path().into();
            self.write_version(step.seq, &metadata, Content::Target(target))?;
        } else if metadata.is_file() {
            self.write_version(step.seq, &metadata, Content::Lost)?;
        }
        Ok(())
    }

    /// Like [`Recorder::placed`] for a hard link to the file `source`, which is not read. An edit is
    /// then known by its size and time.
    pub fn linked(&self, path: &Path, source: &Metadata) -> io::Result<()> {
        let Some(step) = self.recent_step(path) else { return Ok(()) };
        let mut state = State::new(source, Vec::new(), Content::Lost);
        state.links += 1;
        self.write([Entry::written(step.seq, state)])
    }

    /// Journals, in one line, all that is beneath a folder that the step `of` made whole.
    fn list_folder(&self, of: u64, folder: &Path) -> io::Result<()> {
        let mut files = Vec::new();
        Disk::default().walk(folder, &mut |found| {
            let name = found.path.strip_prefix(folder).unwrap_or(&found.path);
            let state = State::new(&found.metadata, Vec::new(), self.content_in_folder(found)?);
            files.push((name.into(), state));
            Ok(())
        })?;
        self.write([Entry::Folder { of, path: folder.into(), files }])
    }

    /// What cannot be merged is not read, and is recognised by its size and time.
    fn content_in_folder(&self, found: &Found) -> io::Result<Content> {
        if found.metadata.is_symlink() {
            return saved::link_target(&found.file);
        }
        if !found.metadata.is_file() {
            return Ok(Content::Untouched);
        }
        if !self.is_merge_base(&found.path, &found.metadata) {
            return Ok(Content::Lost);
        }
        let file = saved::reopen(&found.file, OFlags::RDONLY)?;
        let (digest, saved) = self.save_version(&found.path, &file, &found.metadata)?;
        Ok(saved.map_or(Content::Hashed(digest), Content::Saved))
    }

    /// `digest` is that of a small file's content. A large file is recognised by its times.
    pub(super) fn ownership(
        &self,
        metadata: &Metadata,
        digest: Option<Digest>,
        fate: Fate,
    ) -> Ownership {
        let epoch = self.checkpoints.lock().epoch;
        let identity = identity_of(metadata);
        let own = self.own_files.lock();
        let kept = |blob: &Blob| !self.writer.has_dropped(blob);
        let is_unchanged = |closed: &Closed| match digest {
            Some(digest) => closed.digest == digest,
            None => {
                closed.digest.length == metadata.len()
                    && closed.modified == metadata.modified().ok()
            }
        };
        let file = own.files.get(&identity);
        let file = file.filter(|file| file.closed.as_ref().is_none_or(is_unchanged));

        // While a file is open, writes through a mapping need not change its times.
        let may_be_open = file.is_some_and(|file| file.closed.is_none());
        if let Some((time, blob)) = own.copies.get(&identity)
            && (*time, blob.digest.length) == (changed(metadata), metadata.len())
            && !may_be_open
            && kept(blob)
        {
            return Ownership::Saved(*blob);
        }
        let Some(file) = file else { return Ownership::Others };
        if let Some(blob) = file.closed.as_ref().and_then(|closed| closed.saved).filter(kept) {
            return Ownership::Saved(blob);
        }
        let is_temporary = fate == Fate::Deleted
            && metadata.len() > MAX_TEMPORARY_SIZE
            && file.created_in.is_some_and(|created| created.prompts == epoch.prompts);
        let has_versions_to_spare = digest.is_some() && file.versions <= MAX_VERSIONS;
        if !is_temporary && (file.written_in != epoch || has_versions_to_spare) {
            Ownership::Needed
        } else {
            Ownership::NotNeeded
        }
    }

    /// Saves the last version of each file that was rewritten too often to save them all.
    pub(super) fn save_last_versions(&self) {
        let unsaved = std::mem::take(&mut self.own_files.lock().unsaved);
        for (opening, digest) in unsaved.into_values() {
            self.save_last_version(&opening, digest).log_error("save a file's last version");
        }
    }

    fn save_last_version(&self, opening: &Opening, expected: Digest) -> io::Result<()> {
        let Some(found) = Disk::default().find(&opening.path)? else { return Ok(()) };
        if !found.metadata.is_file() || found.metadata.len() != expected.length {
            return Ok(());
        }
        let file = saved::reopen(&found.file, OFlags::RDONLY)?;
        match self.save_version(&opening.path, &file, &found.metadata)? {
            (digest, Some(blob)) if digest == expected => {
                self.write_version(opening.seq, &found.metadata, Content::Saved(blob))
            }
            _ => Ok(()),
        }
    }

    fn is_merge_base(&self, path: &Path, metadata: &Metadata) -> bool {
        if is_inside_git_folder(path) {
            return !looks_like_object(path) && metadata.len() <= reins_git::MAX_FILE_SIZE;
        }
        metadata.len() <= MAX_MERGED_SIZE && !self.rebuildable.contains(path)
    }

    fn save_version(
        &self,
        path: &Path,
        file: &File,
        metadata: &Metadata,
    ) -> io::Result<(Digest, Option<Blob>)> {
        let bytes = read_all(file, metadata)?;
        let digest = Digest::of_bytes(&bytes);
        // Git's index is binary, but is merged entry by entry.
        if !is_text(&bytes) && !is_inside_git_folder(path) {
            return Ok((digest, None));
        }
        let is_small = digest.length <= MAX_PACKED_SIZE;
        let priority = if is_small { Priority::OwnSmall } else { Priority::OwnLarge };
        Ok((digest, self.writer.pack(&bytes, digest, priority).log_error("save a version")))
    }

    fn write_version(&self, of: u64, metadata: &Metadata, content: Content) -> io::Result<()> {
        self.write([Entry::written(of, State::new(metadata, Vec::new(), content))])
    }
}
