//! Saves contents within a limit. When room is short, the less important make way.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use reins_sys::LogError;
use reins_sys::file::fd_path;
use rustix::fs::{AtFlags, CWD};

use super::sparse::{SPARE_ROOM, allocated_size, copy_file, free_space};
use crate::journal::{Blob, Digest, Entry, FileId, create_folder, pack_name};

/// Files up to this size go into a pack.
pub const MAX_PACKED_SIZE: u64 = 128 << 10;
/// A pack is dropped as a whole, so none grows much beyond this.
const MAX_PACK_SIZE: u64 = 16 << 20;
const MAX_REMEMBERED: usize = 100_000;

/// How much it matters that a content is kept, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// A build or an install makes it again.
    Rebuildable,
    /// The run wrote it.
    OwnLarge,
    /// The run wrote it, and it is likely to be source code.
    OwnSmall,
    /// The run did not write it. It is never dropped.
    Essential,
}

pub struct ContentWriter {
    folder: PathBuf,
    limit: u64,
    temporary_names: AtomicU64,
    inventory: Mutex<Inventory>,
}

#[derive(Default)]
struct Inventory {
    /// The packs and whole files that this process has made, by name.
    files: HashMap<String, Stored>,
    used: u64,
    /// The pack that is being filled, for each priority.
    packs: HashMap<Priority, Pack>,
    packed: HashMap<Digest, (Blob, Priority)>,
    /// Deleted files that were kept by a hard link, and that a descriptor may still reach.
    adopted: HashMap<FileId, String>,
    /// Not yet in the journal.
    dropped: Vec<Entry>,
}

struct Stored {
    priority: Priority,
    size: u64,
    /// How many saves rely on a whole file.
    uses: usize,
    is_flushed: bool,
}

struct Pack {
    number: u32,
    file: File,
    length: u64,
}

/// A hard link to a file that is about to be deleted. Unless the deletion happens, dropping this
/// removes the link, since the file could still be changed under its own name.
pub struct Adoption {
    writer: Arc<ContentWriter>,
    file: File,
    pub is_confirmed: bool,
}

impl Drop for Adoption {
    fn drop(&mut self) {
        if !self.is_confirmed {
            self.writer.release(&self.file).log_error("release a file that was not deleted");
        }
    }
}

impl ContentWriter {
    pub fn new(folder: PathBuf, limit: u64) -> Arc<Self> {
        let temporary_names = AtomicU64::new(0);
        Arc::new(Self { folder, limit, temporary_names, inventory: Mutex::default() })
    }

    /// Saves a small content, unless it is saved already.
    pub fn pack(&self, bytes: &[u8], digest: Digest, priority: Priority) -> io::Result<Blob> {
        if bytes.is_empty() {
            return Ok(Blob { digest, pack: Some((u32::MAX, 0)) });
        }
        let mut inventory = self.inventory.lock();
        if let Some((blob, kept_as)) = inventory.packed.get(&digest)
            && *kept_as >= priority
        {
            return Ok(*blob);
        }
        self.make_room(&mut inventory, digest.length, priority)?;
        let mut pack = match inventory.packs.remove(&priority) {
            Some(pack) if pack.length < MAX_PACK_SIZE => pack,
            _ => self.new_pack()?,
        };
        let blob = Blob { digest, pack: Some((pack.number, pack.length)) };
        let written = pack.file.write_all_at(bytes, pack.length);
        pack.length += digest.length;
        inventory.packs.insert(priority, pack);
        written?;
        inventory.count(blob.file_name(), digest.length, priority);
        if inventory.packed.len() >= MAX_REMEMBERED {
            inventory.packed.clear();
        }
        inventory.packed.insert(digest, (blob, priority));
        Ok(blob)
    }

    /// Saves a copy of a large file, which is open for reading.
    pub fn copy(&self, file: &File, metadata: &Metadata, priority: Priority) -> io::Result<Blob> {
        let size = allocated_size(metadata);
        self.make_room(&mut self.inventory.lock(), size, priority)?;
        // What is only nice to have must not be what fills the disk.
        let margin = if priority == Priority::Essential { 0 } else { size };
        self.make_disk_room(size + margin, priority)?;
        self.with_copy(file, |copy, temporary| {
            // The original may be changing, so it is the copy that is hashed.
            let blob = Blob { digest: Digest::of_file(copy)?, pack: None };
            let mut inventory = self.inventory.lock();
            fs::rename(temporary, self.folder.join(blob.file_name()))?;
            inventory.count_whole(blob.file_name(), size, priority);
            Ok(blob)
        })
    }

    /// Keeps a large file that is about to lose its only name, by a hard link. That takes no room,
    /// but fails across filesystems.
    pub fn adopt(
        self: &Arc<Self>,
        file: &File,
        metadata: &Metadata,
        priority: Priority,
    ) -> io::Result<(Blob, Option<Adoption>)> {
        let size = allocated_size(metadata);
        if self.open_folder()?.metadata()?.dev() != metadata.dev() {
            return Err(io::ErrorKind::CrossesDevices.into());
        }
        self.make_room(&mut self.inventory.lock(), size, priority)?;
        if priority != Priority::Essential {
            // The deletion may be meant to free this very space.
            self.make_disk_room(size, priority)?;
        }
        let blob = Blob { digest: Digest::of_file(file)?, pack: None };
        let name = blob.file_name();
        let own_descriptor = file.try_clone()?;

        let mut inventory = self.inventory.lock();
        if inventory.files.contains_key(&name) && self.folder.join(&name).exists() {
            inventory.count_whole(name, size, priority);
            return Ok((blob, None));
        }
        // A file of that name from another process may be damaged, so it is replaced.
        let temporary = self.temporary_name();
        rustix::fs::linkat(CWD, fd_path(file), CWD, &temporary, AtFlags::SYMLINK_FOLLOW)?;
        fs::rename(temporary, self.folder.join(&name))?;
        inventory.count_whole(name.clone(), size, priority);
        inventory.adopted.insert((metadata.dev(), metadata.ino()), name);
        let adoption = Adoption { writer: self.clone(), file: own_descriptor, is_confirmed: false };
        Ok((blob, Some(adoption)))
    }

    pub fn is_adopted(&self, metadata: &Metadata) -> bool {
        let inventory = self.inventory.lock();
        let Some(name) = inventory.adopted.get(&(metadata.dev(), metadata.ino())) else {
            return false;
        };
        // If the link has been dropped or replaced, another file may have that inode number now.
        self.folder.join(name).metadata().is_ok_and(|saved| saved.ino() == metadata.ino())
    }

    /// Replaces the link to an adopted file with a copy, because the original is about to change.
    pub fn disown(&self, file: &File) -> io::Result<()> {
        let metadata = file.metadata()?;
        let id = (metadata.dev(), metadata.ino());
        let Some(name) = self.inventory.lock().adopted.get(&id).cloned() else { return Ok(()) };
        self.with_copy(file, |_, temporary| fs::rename(temporary, self.folder.join(name)))?;
        self.inventory.lock().adopted.remove(&id);
        Ok(())
    }

    /// Makes the contents of at least this priority survive a power cut.
    pub fn flush(&self, least: Priority) -> io::Result<()> {
        let mut names = Vec::new();
        for (name, stored) in &mut self.inventory.lock().files {
            if stored.priority >= least && !std::mem::replace(&mut stored.is_flushed, true) {
                names.push(name.clone());
            }
        }
        for name in names {
            // It may have been dropped since, or be a deleted file that nobody may read.
            if let Ok(file) = File::open(self.folder.join(name)) {
                file.sync_data()?;
            }
        }
        self.open_folder()?.sync_all()
    }

    /// Whether a content that this saved has been dropped since.
    pub fn has_dropped(&self, blob: &Blob) -> bool {
        blob.digest.length > 0 && !self.inventory.lock().files.contains_key(&blob.file_name())
    }

    /// The journal's lines for what has been dropped since the last call.
    pub fn take_dropped(&self) -> Vec<Entry> {
        std::mem::take(&mut self.inventory.lock().dropped)
    }

    fn release(&self, file: &File) -> io::Result<()> {
        let metadata = file.metadata()?;
        let id = (metadata.dev(), metadata.ino());
        let mut inventory = self.inventory.lock();
        let Some(name) = inventory.adopted.get(&id).cloned() else { return Ok(()) };
        let has_other_users = inventory.files.get(&name).is_some_and(|stored| stored.uses > 1);
        // An undo may have replaced a file that earlier lines of the journal rely on.
        if has_other_users || self.limit == u64::MAX {
            drop(inventory);
            return self.disown(file);
        }
        inventory.adopted.remove(&id);
        self.remove(&mut inventory, &name);
        Ok(())
    }

    fn make_room(
        &self,
        inventory: &mut Inventory,
        size: u64,
        priority: Priority,
    ) -> io::Result<()> {
        let excess = inventory.used.saturating_add(size).saturating_sub(self.limit);
        if excess > 0 && !self.drop_lesser(inventory, excess, priority) {
            return Err(io::Error::other("it is more than max_saved_size leaves room for"));
        }
        Ok(())
    }

    fn make_disk_room(&self, size: u64, priority: Priority) -> io::Result<()> {
        let excess = (size + SPARE_ROOM).saturating_sub(free_space(&self.open_folder()?)?);
        if excess > 0 && !self.drop_lesser(&mut self.inventory.lock(), excess, priority) {
            return Err(io::Error::other("the disk that holds reins's state is too full"));
        }
        Ok(())
    }

    /// Frees `needed` bytes from files of lower priority, if they have that many.
    fn drop_lesser(&self, inventory: &mut Inventory, needed: u64, priority: Priority) -> bool {
        if priority == Priority::Rebuildable {
            return false;
        }
        let lesser = inventory.files.iter().filter(|(_, stored)| stored.priority < priority);
        let mut lesser: Vec<_> =
            lesser.map(|(name, stored)| (stored.priority, stored.size, name.clone())).collect();
        if lesser.iter().map(|(_, size, _)| size).sum::<u64>() < needed {
            return false;
        }
        lesser.sort_by_key(|(priority, size, _)| (*priority, std::cmp::Reverse(*size)));
        let goal = inventory.used - needed;
        for (_, _, name) in lesser {
            if inventory.used > goal {
                self.remove(inventory, &name);
            }
        }
        true
    }

    fn remove(&self, inventory: &mut Inventory, name: &str) {
        let Some(stored) = inventory.files.remove(name) else { return };
        inventory.used -= stored.size;
        if name.starts_with("pack") {
            inventory.packs.retain(|_, pack| pack_name(pack.number) != name);
            inventory.packed.retain(|_, (_, priority)| *priority != stored.priority);
        }
        fs::remove_file(self.folder.join(name)).log_error("drop a saved content");
        let is_rebuildable = stored.priority == Priority::Rebuildable;
        inventory.dropped.push(Entry::Dropped { file: name.to_owned(), is_rebuildable });
    }

    /// Each process fills packs of its own, so an undo can save while the run is live.
    fn new_pack(&self) -> io::Result<Pack> {
        self.open_folder()?;
        // Numbers are random, so that the lines about a dropped pack do not lead to a new one.
        loop {
            let mut random = [0; 4];
            rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
            let number = u32::from_le_bytes(random) >> 1;
            match create_private(self.folder.join(pack_name(number))) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                other => return Ok(Pack { number, file: other?, length: 0 }),
            }
        }
    }

    /// Copies a file to a temporary name, which `keep` renames. If anything fails, it is removed.
    fn with_copy<T>(
        &self,
        file: &File,
        keep: impl FnOnce(&File, &PathBuf) -> io::Result<T>,
    ) -> io::Result<T> {
        let temporary = self.temporary_name();
        let copy = create_private(temporary.clone())?;
        let outcome = copy_file(file, &copy).and_then(|()| keep(&copy, &temporary));
        if outcome.is_err() {
            fs::remove_file(&temporary).log_error("remove an unfinished copy");
        }
        outcome
    }

    fn temporary_name(&self) -> PathBuf {
        let number = self.temporary_names.fetch_add(1, Ordering::Relaxed);
        self.folder.join(format!("unfinished-{}-{number}", std::process::id()))
    }

    fn open_folder(&self) -> io::Result<File> {
        File::open(&self.folder).or_else(|_| {
            create_folder(&self.folder)?;
            File::open(&self.folder)
        })
    }
}

impl Inventory {
    fn count(&mut self, name: String, size: u64, priority: Priority) {
        let empty = Stored { priority, size: 0, uses: 0, is_flushed: false };
        let stored = self.files.entry(name).or_insert(empty);
        stored.is_flushed = false;
        stored.priority = stored.priority.max(priority);
        stored.size += size;
        stored.uses += 1;
        self.used += size;
    }

    /// Equal contents share one file, which takes its room once.
    fn count_whole(&mut self, name: String, size: u64, priority: Priority) {
        let added = if self.files.contains_key(&name) { 0 } else { size };
        self.count(name, added, priority);
    }
}

fn create_private(path: PathBuf) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).mode(0o600).open(path)
}
