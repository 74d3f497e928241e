//! The one source of "the run has closed this file". `close` itself is never trapped.
//!
//! The kernel grants a read lease only while nobody has the file open for writing. Where leases
//! fail, as on NFS or for another user's file, the run's descriptors are searched instead.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_supervisor::Tree;
use reins_sys::file::has_writers;
use rustix::fs::OFlags;

/// Long enough for a caller to have received its descriptor.
const HANDOVER_TIME: Duration = Duration::from_millis(200);
/// How long one search of the run's descriptors is used for.
const SEARCH_LIFETIME: Duration = Duration::from_millis(10);

/// A device and an inode.
pub type FileId = (u64, u64);

pub fn file_id(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

pub struct OpenFiles {
    tree: Arc<Tree>,
    /// When the run's descriptors were last searched, and the files that it could write to then.
    search: Mutex<Option<(Instant, HashSet<FileId>)>>,
}

/// A file that the run may be writing to.
pub struct OpenFile {
    /// Open for reading only, or it would count as a writer itself.
    pub file: File,
    pub opened_at: Instant,
    tracker: Arc<OpenFiles>,
}

impl OpenFiles {
    pub fn new(tree: Arc<Tree>) -> Self {
        Self { tree, search: Mutex::default() }
    }

    pub fn follow(self: &Arc<Self>, file: File) -> OpenFile {
        OpenFile { file, opened_at: Instant::now(), tracker: self.clone() }
    }

    fn is_held_by_run(&self, id: FileId) -> bool {
        let mut search = self.search.lock();
        search.take_if(|(time, _)| time.elapsed() > SEARCH_LIFETIME);
        let (_, held) = search.get_or_insert_with(|| {
            let files = self.tree.members().into_iter().flat_map(Tree::files_open_for_writing);
            let held = files.map(|(_, metadata)| file_id(&metadata)).collect();
            (Instant::now(), held)
        });
        held.contains(&id)
    }
}

impl OpenFile {
    /// Whether it may still be written to. What cannot be found out counts as yes.
    pub fn is_open(&self) -> bool {
        if let Ok(has_writers) = has_writers(self.file.as_fd()) {
            return has_writers;
        }
        let Ok(metadata) = self.file.metadata() else { return true };
        self.opened_at.elapsed() < HANDOVER_TIME || self.tracker.is_held_by_run(file_id(&metadata))
    }

    /// Without a lease, a process that hides its descriptor could still write to a closed file.
    pub fn has_lease(&self) -> bool {
        has_writers(self.file.as_fd()).is_ok()
    }
}

/// Opens a file again, to read it. Its access time stays as it is where the kernel allows that.
pub fn reopen_to_read(file: impl AsFd) -> Option<File> {
    let path = reins_sys::file::fd_path(&file);
    let mut options = File::options();
    options.read(true).custom_flags(OFlags::NOATIME.bits() as i32);
    options.open(&path).or_else(|_| File::open(&path)).ok()
}
