//! Reports the files that are written or moved into some folders, at any depth.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use walkdir::WalkDir;

const EVENTS: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::DONT_FOLLOW);
const PATIENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
const MAX_UNCLOSED: usize = 10_000;

/// How content came to be at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// It was created, or moved in from elsewhere.
    New,
    /// It was written in place, or renamed from one watched name to another.
    Edited,
}

/// When a file was last written or renamed. Unlike the time of modification, this cannot be set.
pub fn changed_at(path: &Path) -> Option<SystemTime> {
    let metadata = path.symlink_metadata().ok()?;
    let seconds = metadata.ctime().try_into().ok()?;
    Some(SystemTime::UNIX_EPOCH + Duration::new(seconds, metadata.ctime_nsec() as u32))
}

pub struct Arrivals {
    inotify: OwnedFd,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By watch descriptor.
    watched: HashMap<i32, PathBuf>,
    /// The files that were created, and have yet to be closed.
    unclosed: HashSet<PathBuf>,
    /// What pairs the two halves of the latest rename.
    cookie: u32,
}

impl Arrivals {
    pub fn new() -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Self { inotify, state: Mutex::default() })
    }

    /// Watches `top`, and the folders in each one for which `descends` holds.
    pub fn watch(&self, top: &Path, descends: &dyn Fn(&Path) -> bool) -> io::Result<()> {
        let walk = WalkDir::new(top).follow_root_links(false).into_iter();
        let folders = walk.filter_entry(|entry| {
            entry.depth() == 0
                || entry.file_type().is_dir() && entry.path().parent().is_some_and(descends)
        });
        for folder in folders.flatten() {
            let mut state = self.state.lock();
            match inotify::add_watch(&self.inotify, folder.path(), EVENTS) {
                Ok(watch) => _ = state.watched.insert(watch, folder.into_path()),
                Err(Errno::NOENT | Errno::ACCESS) => {}
                Err(Errno::NOSPC) => {
                    return Err(io::Error::other("fs.inotify.max_user_watches is too low"));
                }
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// Waits a while for the next ones. `None` if the kernel has dropped some.
    pub fn next(&self) -> Option<Vec<(PathBuf, Arrival)>> {
        let mut arrivals = Vec::new();
        if poll(&mut [PollFd::new(&self.inotify, PollFlags::IN)], Some(&PATIENCE)).is_err() {
            return Some(arrivals);
        }
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut state = self.state.lock();
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                return None;
            }
            arrivals.extend(state.take_in(&event));
            if events.is_buffer_empty() {
                break;
            }
        }
        arrivals.dedup();
        Some(arrivals)
    }
}

impl State {
    fn take_in(&mut self, event: &inotify::Event<'_>) -> Option<(PathBuf, Arrival)> {
        let is = |flag| event.events().contains(flag);
        if is(ReadFlags::IGNORED) {
            self.watched.remove(&event.wd());
        }
        let mut path = self.watched.get(&event.wd())?.clone();
        path.extend(event.file_name().map(|name| OsStr::from_bytes(name.to_bytes())));
        if is(ReadFlags::MOVED_FROM) {
            self.cookie = event.cookie();
            return None;
        }
        let is_new = if is(ReadFlags::MOVED_TO) {
            event.cookie() != self.cookie
        } else if is(ReadFlags::CLOSE_WRITE) {
            self.unclosed.remove(&path)
        } else {
            // Folders and links are never closed.
            if self.unclosed.len() >= MAX_UNCLOSED {
                self.unclosed.clear();
            }
            self.unclosed.insert(path.clone());
            true
        };
        Some((path, if is_new { Arrival::New } else { Arrival::Edited }))
    }
}
