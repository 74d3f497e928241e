//! Follows each file that the run opens for writing, for the log and for undo.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use reins_history::Recorder;
use reins_model::Record;
use reins_supervisor::Call;
use reins_sys::file::has_writers;
use rustix::process::{Resource, getrlimit};

use super::commits::Commits;
use super::new_file::{CreationRate, NewFile};
use super::version::{Author, Check, Version, VersionLog, WRITE_JOURNAL};
use crate::decide::RunContext;
use crate::support::{Event, FileId, OrWarn, Shutdown, Watcher, file_id};

/// After a quiet time, a write is looked at this soon, before anyone else's can follow it.
const MIN_DELAY: Duration = Duration::from_millis(1);
/// While the run is busy, files are looked at in batches, since each wake-up slows it.
const MAX_DELAY: Duration = Duration::from_millis(50);
const QUIET_TIME: Duration = Duration::from_millis(20);
/// How often files are looked at when inotify has no news of them.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_PENDING: usize = 2000;
/// A larger file's versions may merge, or appending to it in a loop would take quadratic time.
const LARGE_FILE_BYTES: u64 = 8 << 20;
const LARGE_FILE_DELAY: Duration = Duration::from_secs(1);
/// How much of one open file is saved at the commands of one prompt.
const MAX_BYTES_AT_COMMANDS: u64 = 64 << 20;

pub struct Versions {
    pub log: VersionLog,
    pending: Mutex<HashMap<FileId, Arc<Pending>>>,
    /// Beyond this many, callers help with the hashing, since each holds a descriptor.
    max_pending: usize,
    /// Written while an undo is at work, whose writes must not be taken for anyone else's.
    undo: RwLock<()>,
    /// Raised when `pending` stops being empty.
    has_work: Event,
    commits: Option<Arc<Commits>>,
    creation_rate: Mutex<CreationRate>,
}

struct Pending {
    opened_at: Instant,
    is_large: bool,
    /// Whether a look has found it still open.
    stays_open: AtomicBool,
    /// Whether its last version is being hashed, which can take long, or has been.
    is_closed: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
enum State {
    Unopened(Box<NewFile>),
    Followed(Box<Version>),
    /// It is closed and hashed.
    #[default]
    Done,
}

/// What becomes of a new file that turns out to be closed.
#[derive(Clone, Copy, PartialEq)]
enum IfClosed {
    Hash,
    /// It is followed like an open one, so that no caller waits for its hash.
    Visit,
}

impl Pending {
    fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::SeqCst)
    }
}

impl Versions {
    pub fn new(
        run: Arc<RunContext>,
        recorder: Arc<Recorder>,
        commits: Option<Arc<Commits>>,
    ) -> io::Result<Self> {
        let descriptor_limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
        Ok(Self {
            log: VersionLog { run, recorder, commit_lock: Mutex::default() },
            pending: Mutex::default(),
            max_pending: MAX_PENDING.min((descriptor_limit / 4) as usize),
            undo: RwLock::default(),
            has_work: Event::new()?,
            commits,
            creation_rate: Mutex::new(CreationRate::new()),
        })
    }

    /// Follows a file that the caller has just opened for writing.
    pub fn track(&self, path: &Path, file: &File, metadata: Metadata, call: &Call<'_>) {
        let run = &self.log.run;
        if !run.locations.is_lasting(path) {
            return;
        }
        let id = file_id(&metadata);
        let is_large = metadata.len() > LARGE_FILE_BYTES;
        let author = Author::of(call, path);
        let state = match self.log.recorder.opened(path, &metadata) {
            Some(opening) if opening.is_new && self.count_new_file() => {
                State::Unopened(NewFile { author, opening, metadata }.into())
            }
            opening => {
                // A file that nobody may read has no version.
                let Ok(open) = run.open_files.follow_opened(file) else { return };
                let Ok(version) = Version::new(open, author, opening) else { return };
                State::Followed(version.into())
            }
        };
        let new = Pending {
            opened_at: Instant::now(),
            is_large,
            stays_open: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            state: Mutex::new(state),
        };
        let mut pending = self.pending.lock();
        let earlier = pending.insert(id, Arc::new(new));
        let count = pending.len();
        drop(pending);
        // That one is still open, so the two will end as one.
        if let Some(earlier) = earlier.filter(|earlier| !earlier.is_closed()) {
            *earlier.state.lock() = State::Done;
        }
        if count == 1 {
            self.has_work.raise();
        } else if count > self.max_pending && count.is_multiple_of(64) {
            self.look_at_all();
        }
    }

    /// Counts a file that the run has made, and returns whether it is one of very many.
    pub fn count_new_file(&self) -> bool {
        self.creation_rate.lock().count()
    }

    /// New files are found by their names, which change with the folder's.
    pub fn before_moving_folder(&self, folder: &Path) {
        let is_inside = |pending: &Pending| matches!(&*pending.state.lock(), State::Unopened(new) if new.author.path.starts_with(folder));
        self.for_each(is_inside, |_| Ok(true));
    }

    /// Brings the journal up to date with a file that the run is about to change, move or remove.
    pub fn before_change(&self, metadata: &Metadata, is_open_for_writing: bool) {
        let Some(pending) = self.pending.lock().get(&file_id(metadata)).cloned() else { return };
        // Only a version that is about to be overwritten must be hashed first.
        let needs_hash = is_open_for_writing && metadata.len() <= LARGE_FILE_BYTES;
        if pending.is_closed() && !needs_hash {
            return;
        }
        let _no_undo = self.undo.read();
        let if_closed = if needs_hash { IfClosed::Hash } else { IfClosed::Visit };
        self.with(&pending, if_closed, |version| {
            let is_open = version.look(&self.log, Check::Quick)?;
            if is_open_for_writing {
                version.open.expect_own_open();
            }
            // What is written from now until that change must not seem to be someone else's.
            if is_open {
                version.resume(&self.log)?;
            }
            Ok(is_open || !needs_hash)
        });
    }

    /// Ends the change of each open file, so that later writes belong to the next prompt.
    pub fn at_prompt(&self) {
        let may_be_open = |pending: &Pending| !pending.is_closed();
        self.for_each(may_be_open, |version| {
            if version.look(&self.log, Check::Thorough)? {
                version.rest(&self.log)?;
            }
            version.has_seen_checkpoint = true;
            version.saved_bytes = 0;
            Ok(true)
        });
    }

    /// The same for a command. `exec` is the record of its start.
    pub fn at_command(&self, exec: &Record<'_>) {
        // An install leaves many closed files that are not hashed yet.
        let is_crowded = self.pending.lock().len() > 32;
        let may_be_open = |pending: &Pending| {
            !pending.is_closed() && (!is_crowded || pending.stays_open.load(Ordering::Relaxed))
        };
        self.for_each(may_be_open, |version| {
            // A shell opens a command's output just before it starts it.
            let is_opened_for_it =
                version.author.pid == exec.pid || Some(version.author.pid) == exec.parent;
            let is_redirection = is_opened_for_it && !version.has_seen_checkpoint;
            version.has_seen_checkpoint = true;
            let is_affordable = version.saved_bytes + version.size() <= MAX_BYTES_AT_COMMANDS;
            if !is_redirection
                && version.open.is_open()
                && version.look(&self.log, Check::Thorough)?
                && is_affordable
            {
                version.rest(&self.log)?;
            }
            Ok(true)
        });
    }

    /// Journals all that has been written so far.
    pub fn catch_up(&self) {
        self.for_each(|_| true, |version| version.look(&self.log, Check::Thorough));
    }

    /// Calls `undo` with the journal up to date, and then starts each open file from what it left.
    pub fn during_undo<T>(&self, undo: impl FnOnce() -> T) -> T {
        self.catch_up();
        let _undo = self.undo.write();
        let outcome = self.log.making_way_for_undo(undo);
        for (_, pending) in self.oldest_first() {
            self.with(&pending, IfClosed::Hash, |version| {
                version.follow_undo(&self.log).map(|()| true)
            });
        }
        outcome
    }

    /// Hashes what is left, once the run's processes are gone, and so are their descriptors.
    pub fn finish(&self) {
        self.for_each(|_| true, |version| version.look(&self.log, Check::Thorough).map(|_| false));
    }

    fn look_at_all(&self) {
        let is_due =
            |pending: &Pending| !pending.is_large || pending.opened_at.elapsed() > LARGE_FILE_DELAY;
        self.for_each(is_due, |version| version.look(&self.log, Check::Quick));
    }

    /// `visit` returns whether the file is still to be followed.
    fn for_each(
        &self,
        is_chosen: impl Fn(&Pending) -> bool,
        visit: impl Fn(&mut Version) -> io::Result<bool>,
    ) {
        for (id, pending) in
            self.oldest_first().into_iter().filter(|(_, pending)| is_chosen(pending))
        {
            let _no_undo = self.undo.read();
            if self.with(&pending, IfClosed::Hash, &visit) {
                pending.stays_open.store(true, Ordering::Relaxed);
                continue;
            }
            let mut all = self.pending.lock();
            if all.get(&id).is_some_and(|current| Arc::ptr_eq(current, &pending)) {
                all.remove(&id);
            }
        }
    }

    /// Closes the version unless `visit` returns true. It stays locked meanwhile, so that a new
    /// write to the file waits for its hash.
    fn with(
        &self,
        pending: &Pending,
        if_closed: IfClosed,
        visit: impl FnOnce(&mut Version) -> io::Result<bool>,
    ) -> bool {
        let reporter = &self.log.run.reporter;
        let mut state = pending.state.lock();
        let version = match std::mem::take(&mut *state) {
            State::Unopened(new) => {
                self.open(pending, *new, if_closed).or_warn(reporter, WRITE_JOURNAL).flatten()
            }
            State::Followed(version) => Some(version),
            State::Done => None,
        };
        let Some(mut version) = version else { return false };
        if visit(&mut version).or_warn(reporter, WRITE_JOURNAL) == Some(true) {
            *state = State::Followed(version);
            return true;
        }
        pending.is_closed.store(true, Ordering::SeqCst);
        version.close(&self.log).or_warn(reporter, WRITE_JOURNAL);
        self.include_in_commit(&version.author.path);
        false
    }

    /// `None` if nothing more is to be done for the file.
    fn open(
        &self,
        pending: &Pending,
        new: NewFile,
        if_closed: IfClosed,
    ) -> io::Result<Option<Box<Version>>> {
        let Some(file) = new.open(&self.log)? else { return Ok(None) };
        if if_closed == IfClosed::Hash && has_writers(file.as_fd()) == Ok(false) {
            pending.is_closed.store(true, Ordering::SeqCst);
            self.log.closed(&new.author, Some(&new.opening), &file)?;
            self.include_in_commit(&new.author.path);
            return Ok(None);
        }
        let open = self.log.run.open_files.follow_opened_earlier(file)?;
        Ok(Some(Version::new(open, new.author, Some(new.opening))?.into()))
    }

    fn include_in_commit(&self, path: &Path) {
        if let Some(commits) = &self.commits {
            commits.touch(path);
        }
    }

    fn oldest_first(&self) -> Vec<(FileId, Arc<Pending>)> {
        let mut all = Vec::from_iter(self.pending.lock().clone());
        all.sort_by_key(|(_, pending)| pending.opened_at);
        all
    }
}

impl Watcher for Versions {
    const NAME: &'static str = "versions";

    fn run(&self, shutdown: &Shutdown) {
        let mut delay = MIN_DELAY;
        let mut last_look = Instant::now();
        shutdown.poll_after(&self.has_work, || {
            let is_quiet = last_look.elapsed() > QUIET_TIME;
            delay = if is_quiet { MIN_DELAY } else { MAX_DELAY.min(delay * 2) };
            if !shutdown.sleep(delay) {
                return None;
            }
            let events = self.log.run.open_files.events();
            self.look_at_all();
            last_look = Instant::now();
            if self.pending.lock().is_empty() {
                return None;
            }
            shutdown.sleep_until_readable(events.as_ref().map(AsFd::as_fd), POLL_INTERVAL);
            Some(Duration::ZERO)
        });
    }
}
