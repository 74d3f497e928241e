//! The inotify watches on open files.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use reins_sys::LogError;
use reins_sys::file::fd_path;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

const OPENS_AND_CLOSES: WatchFlags =
    WatchFlags::OPEN.union(WatchFlags::CLOSE_WRITE).union(WatchFlags::CLOSE_NOWRITE);

/// A device and an inode.
pub type FileId = (u64, u64);

pub fn file_id(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

pub struct Watches {
    pub inotify: Arc<OwnedFd>,
    /// By watch descriptor.
    files: HashMap<i32, FileId>,
    /// How many watched files each watched folder has.
    folders: HashMap<i32, usize>,
}

/// The watch descriptors of a file and of its folder.
#[derive(Clone, Copy)]
pub struct Watch(i32, Option<i32>);

impl Watches {
    pub fn new() -> io::Result<Self> {
        let inotify = Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
        Ok(Self { inotify, files: HashMap::new(), folders: HashMap::new() })
    }

    pub fn count(&self) -> usize {
        self.files.len()
    }

    /// inotify merges an event with an equal one before it, which would spoil any count. With the
    /// folder watched too, that one's event lies between them.
    pub fn add(&mut self, id: FileId, file: &File) -> io::Result<Watch> {
        let link = fd_path(file);
        let path = link.read_link()?;
        let add = |path: &Path, flags| inotify::add_watch(&self.inotify, path, flags);
        let folder = path.parent().and_then(|folder| add(folder, OPENS_AND_CLOSES).ok());
        if let Some(folder) = folder {
            *self.folders.entry(folder).or_default() += 1;
        }
        let watch = add(&link, OPENS_AND_CLOSES | WatchFlags::MODIFY)?;
        self.files.insert(watch, id);
        Ok(Watch(watch, folder))
    }

    pub fn remove(&mut self, Watch(file, folder): Watch) {
        self.files.remove(&file);
        inotify::remove_watch(&self.inotify, file).log_error("stop watching a file");
        let Some(folder) = folder else { return };
        let count = self.folders.entry(folder).or_insert(1);
        *count -= 1;
        if *count == 0 {
            self.folders.remove(&folder);
            inotify::remove_watch(&self.inotify, folder).log_error("stop watching a folder");
        }
    }

    /// Passes on each new event of a file. Returns false if the kernel has dropped some.
    pub fn read(&self, mut visit: impl FnMut(FileId, ReadFlags)) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut is_complete = true;
        while let Ok(event) = events.next() {
            is_complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            if let Some(id) = self.files.get(&event.wd()) {
                visit(*id, event.events());
            }
        }
        is_complete
    }
}
