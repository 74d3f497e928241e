//! Hashes each version of a file once its writers have closed it, for the log and for undo.
//!
//! `close` is never trapped. Instead, a read lease, which the kernel grants only when nobody has
//! the file open for writing, is tried from time to time, and before the file is opened again.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_history::{Opening, Recorder};
use reins_model::{Record, text};
use reins_policy::Policy;
use reins_supervisor::{Call, evidence};
use reins_sys::LogError;
use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::OFlags;
use rustix::process::{Resource, getrlimit};

use super::{Commits, Shutdown, Watcher};
use crate::decide::Decider;
use crate::describe;
use crate::hooks::Writes;
use crate::locations::Locations;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(15);
/// An install's files are hashed in larger batches, since each wake-up slows the run.
const BATCH_INTERVAL: Duration = Duration::from_millis(50);
const MIN_BATCH: usize = 32;
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PENDING: usize = 2000;
/// A larger file's versions may merge, or appending to it in a loop would take quadratic time.
const LARGE_FILE_BYTES: u64 = 8 << 20;
/// A sparse file costs nothing to make, so hashing its holes could keep the run from ever ending.
const MAX_HASHED_HOLE_BYTES: u64 = 1 << 30;

pub struct Versions {
    pending: Mutex<HashMap<FileId, Arc<Slot>>>,
    /// Beyond this many, callers help with the hashing, since each holds a descriptor.
    max_pending: usize,
    /// Written to when `pending` stops being empty.
    has_work: OwnedFd,
    policy: Arc<Policy>,
    locations: Arc<Locations>,
    decider: Arc<Decider>,
    recorder: Arc<Recorder>,
    commits: Option<Arc<Commits>>,
}

/// A device and an inode.
type FileId = (u64, u64);
/// Empty once hashed.
type Slot = Mutex<Option<Version>>;

struct Version {
    file: File,
    path: PathBuf,
    /// `None` if the file is not journalled.
    opening: Option<Opening>,
    pid: i32,
    program: PathBuf,
    opened: Instant,
    next_poll: Instant,
}

/// What to make of a file on a filesystem that has no leases.
#[derive(Clone, Copy, PartialEq)]
enum IfUnknown {
    Wait,
    Hash,
}

impl Versions {
    pub fn new(
        policy: Arc<Policy>,
        locations: Arc<Locations>,
        decider: Arc<Decider>,
        recorder: Arc<Recorder>,
        commits: Option<Arc<Commits>>,
    ) -> io::Result<Self> {
        let descriptor_limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
        Ok(Self {
            pending: Mutex::default(),
            max_pending: MAX_PENDING.min((descriptor_limit / 4) as usize),
            has_work: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            policy,
            locations,
            decider,
            recorder,
            commits,
        })
    }

    /// Follows a file that the caller has just opened for writing.
    pub fn track(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>) {
        if !self.locations.is_lasting(path) {
            return;
        }
        let Some(file) = reopen_to_read(file) else { return };
        let Ok(metadata) = file.metadata() else { return };
        let is_large = metadata.len() > LARGE_FILE_BYTES;
        let opened = Instant::now();
        let version = Version {
            file,
            path: path.to_owned(),
            opening: self.recorder.opened(path, &metadata),
            pid: call.pid(),
            program: call.program_path().to_owned(),
            opened,
            next_poll: opened + if is_large { MAX_POLL_INTERVAL } else { MIN_POLL_INTERVAL },
        };
        let mut pending = self.pending.lock();
        // Any version that this replaces is still open, so the two will end as one.
        pending.insert((metadata.dev(), metadata.ino()), Arc::new(Mutex::new(Some(version))));
        let count = pending.len();
        drop(pending);
        if count == 1 {
            rustix::io::write(&self.has_work, &1u64.to_ne_bytes()).log_error("wake the hasher");
        } else if count > self.max_pending && count.is_multiple_of(64) {
            self.hash_closed(IfUnknown::Hash);
        }
    }

    /// Hashes the version that is about to be overwritten, if it is closed.
    pub fn hash_before_overwrite(&self, metadata: &Metadata) {
        if metadata.len() > LARGE_FILE_BYTES {
            return;
        }
        let slot = self.pending.lock().get(&(metadata.dev(), metadata.ino())).cloned();
        let Some(slot) = slot else { return };
        // The slot stays locked while it is hashed, so that the write waits for that.
        let mut slot = slot.lock();
        if let Some(version) = slot.take_if(|version| version.is_closed(IfUnknown::Hash)) {
            self.record(version);
        }
    }

    fn hash_closed(&self, if_unknown: IfUnknown) {
        for (id, slot) in self.oldest_first() {
            let Some(mut version) = slot.try_lock() else { continue };
            if let Some(closed) = version.take_if(|version| version.poll(if_unknown)) {
                self.record(closed);
            }
            if version.is_none() {
                let mut pending = self.pending.lock();
                if pending.get(&id).is_some_and(|current| Arc::ptr_eq(current, &slot)) {
                    pending.remove(&id);
                }
            }
        }
    }

    fn oldest_first(&self) -> Vec<(FileId, Arc<Slot>)> {
        let mut slots = Vec::from_iter(self.pending.lock().clone());
        slots.sort_by_cached_key(|(_, slot)| Some(slot.try_lock()?.as_ref()?.opened));
        slots
    }

    /// Journals the version too. The file is read only once for both.
    fn hash(&self, version: &Version) -> io::Result<(Option<[u8; 32]>, u64)> {
        if let Some(opening) = &version.opening
            && let Some(Some((sha256, bytes))) =
                self.recorder.closed(opening, &version.file).log_error("journal a version")
        {
            return Ok((Some(sha256), bytes));
        }
        let metadata = version.file.metadata()?;
        if metadata.len().saturating_sub(metadata.blocks() * 512) > MAX_HASHED_HOLE_BYTES {
            return Ok((None, metadata.len()));
        }
        evidence::hash(&version.file).map(|written| (Some(written.sha256), written.bytes))
    }

    fn record(&self, version: Version) {
        let Some((sha256, bytes)) = self.hash(&version).log_error("hash a file") else { return };
        // Where `write` is trapped, that name is taken by the records of the calls.
        let action = if Writes::are_trapped(&self.policy.settings) { "version" } else { "write" };
        self.decider.note(&mut Record {
            pid: version.pid,
            program: text::of_path(&version.program),
            action: action.into(),
            target: describe::path(&self.policy, &version.path),
            change: Some("closed".into()),
            sha256: sha256.map(hex::encode),
            bytes: Some(bytes),
            ..Record::default()
        });
        if let Some(commits) = &self.commits {
            commits.touch(&version.path);
        }
    }
}

impl Watcher for Versions {
    const NAME: &'static str = "versions";

    fn run(&self, shutdown: &Shutdown) {
        while shutdown.wait_for(self.has_work.as_fd()) {
            rustix::io::read(&self.has_work, &mut [0; 8]).log_error("reset the hasher's eventfd");
            let mut interval = MIN_POLL_INTERVAL;
            while !self.pending.lock().is_empty() && shutdown.sleep(interval) {
                let is_install = self.pending.lock().len() >= MIN_BATCH;
                interval = if is_install { BATCH_INTERVAL } else { MIN_POLL_INTERVAL };
                self.hash_closed(IfUnknown::Wait);
            }
        }
        // The run's processes are gone, and so are their descriptors.
        for (_, slot) in self.oldest_first() {
            if let Some(version) = slot.lock().take() {
                self.record(version);
            }
        }
    }
}

impl Version {
    /// Whether it is time to look and the file is closed. The interval doubles each time.
    fn poll(&mut self, if_unknown: IfUnknown) -> bool {
        let now = Instant::now();
        if now < self.next_poll {
            return false;
        }
        self.next_poll = now + (now - self.opened).min(MAX_POLL_INTERVAL);
        self.is_closed(if_unknown)
    }

    fn is_closed(&self, if_unknown: IfUnknown) -> bool {
        match reins_sys::file::has_writers(self.file.as_fd()) {
            Ok(has_writers) => !has_writers,
            Err(_) => if_unknown == IfUnknown::Hash,
        }
    }
}

/// Opens a file again, to read it. Its access time stays as it is where the kernel allows that.
pub fn reopen_to_read(file: impl AsFd) -> Option<File> {
    let path = reins_sys::file::fd_path(&file);
    let mut options = File::options();
    options.read(true).custom_flags(OFlags::NOATIME.bits() as i32);
    options.open(&path).or_else(|_| File::open(&path)).ok()
}
