//! Hashes each version of a file once its writers have closed it, for the log and for undo.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_history::{Opening, Recorder};
use reins_model::{Record, text};
use reins_supervisor::{Call, evidence};
use rustix::process::{Resource, getrlimit};

use super::commits::Commits;
use crate::decide::RunContext;
use crate::support::{
    Event, FileId, OpenFile, OrWarn, Shutdown, Watcher, describe, file_id, reopen_to_read,
    traps_writes,
};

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

pub const WRITE_JOURNAL: &str = "keep the journal for undo up to date";

pub struct Versions {
    run: Arc<RunContext>,
    pending: Mutex<HashMap<FileId, Arc<Slot>>>,
    /// Beyond this many, callers help with the hashing, since each holds a descriptor.
    max_pending: usize,
    /// Raised when `pending` stops being empty.
    has_work: Event,
    recorder: Arc<Recorder>,
    commits: Option<Arc<Commits>>,
}

/// Empty once hashed.
type Slot = Mutex<Option<Version>>;

struct Version {
    open: OpenFile,
    path: PathBuf,
    /// `None` if the file is not journalled.
    opening: Option<Opening>,
    pid: i32,
    program: PathBuf,
    next_poll: Instant,
}

impl Versions {
    pub fn new(
        run: Arc<RunContext>,
        recorder: Arc<Recorder>,
        commits: Option<Arc<Commits>>,
    ) -> io::Result<Self> {
        let descriptor_limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
        Ok(Self {
            pending: Mutex::default(),
            max_pending: MAX_PENDING.min((descriptor_limit / 4) as usize),
            has_work: Event::new()?,
            run,
            recorder,
            commits,
        })
    }

    /// Follows a file that the caller has just opened for writing.
    pub fn track(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>) {
        if !self.run.locations.is_lasting(path) {
            return;
        }
        let Some(file) = reopen_to_read(file) else { return };
        let Ok(metadata) = file.metadata() else { return };
        let is_large = metadata.len() > LARGE_FILE_BYTES;
        let version = Version {
            open: self.run.open_files.follow(file),
            path: path.to_owned(),
            opening: self.recorder.opened(path, &metadata),
            pid: call.pid(),
            program: call.program_path().to_owned(),
            next_poll: Instant::now()
                + if is_large { MAX_POLL_INTERVAL } else { MIN_POLL_INTERVAL },
        };
        let mut pending = self.pending.lock();
        // Any version that this replaces is still open, so the two will end as one.
        pending.insert(file_id(&metadata), Arc::new(Mutex::new(Some(version))));
        let count = pending.len();
        drop(pending);
        if count == 1 {
            self.has_work.raise();
        } else if count > self.max_pending && count.is_multiple_of(64) {
            self.hash_closed();
        }
    }

    /// Hashes the version that is about to be overwritten, if it is closed.
    pub fn hash_before_overwrite(&self, metadata: &Metadata) {
        if metadata.len() > LARGE_FILE_BYTES {
            return;
        }
        let slot = self.pending.lock().get(&file_id(metadata)).cloned();
        let Some(slot) = slot else { return };
        // The slot stays locked while it is hashed, so that the write waits for that.
        let mut slot = slot.lock();
        if let Some(version) = slot.take_if(|version| !version.open.is_open()) {
            self.record(version);
        }
    }

    fn hash_closed(&self) {
        for (id, slot) in self.oldest_first() {
            let Some(mut version) = slot.try_lock() else { continue };
            if let Some(closed) = version.take_if(Version::poll) {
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
        slots.sort_by_cached_key(|(_, slot)| Some(slot.try_lock()?.as_ref()?.open.opened_at));
        slots
    }

    /// Journals the version too. The file is read only once for both.
    fn hash(&self, version: &Version) -> io::Result<(Option<[u8; 32]>, u64)> {
        if let Some(opening) = &version.opening
            && let Some(Some((sha256, bytes))) = self
                .recorder
                .closed(opening, &version.open.file)
                .or_warn(&self.run.reporter, WRITE_JOURNAL)
        {
            return Ok((Some(sha256), bytes));
        }
        let metadata = version.open.file.metadata()?;
        if metadata.len().saturating_sub(metadata.blocks() * 512) > MAX_HASHED_HOLE_BYTES {
            return Ok((None, metadata.len()));
        }
        evidence::hash(&version.open.file).map(|written| (Some(written.sha256), written.bytes))
    }

    fn record(&self, version: Version) {
        let Some((sha256, bytes)) = self.hash(&version).or_warn(&self.run.reporter, "hash a file")
        else {
            return;
        };
        // Where `write` is trapped, that name is taken by the records of the calls.
        let action = if traps_writes(&self.run.policy.settings) { "version" } else { "write" };
        self.run.decider.note(&mut Record {
            pid: version.pid,
            program: text::of_path(&version.program),
            action: action.into(),
            target: describe::path(&self.run.policy, &version.path),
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
        shutdown.poll_after(&self.has_work, || {
            let count = self.pending.lock().len();
            self.hash_closed();
            match count {
                0 => None,
                1..MIN_BATCH => Some(MIN_POLL_INTERVAL),
                _ => Some(BATCH_INTERVAL),
            }
        });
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
    fn poll(&mut self) -> bool {
        let now = Instant::now();
        if now < self.next_poll {
            return false;
        }
        self.next_poll = now + (now - self.open.opened_at).min(MAX_POLL_INTERVAL);
        !self.open.is_open()
    }
}
