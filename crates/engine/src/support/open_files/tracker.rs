//! The files that the run may be writing to.

use std::collections::{HashMap, HashSet, hash_map};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_supervisor::Tree;
use rustix::fs::OFlags;

use super::tally::Tally;
use super::watches::{FileId, Watch, Watches, file_id};
use crate::support::report::{OrWarn, Reporter};

/// Long enough for a caller to have received its descriptor.
const HANDOVER_TIME: Duration = Duration::from_millis(200);
/// Past this many, as in an install, a file is watched only once it turns out to stay open.
const MAX_EARLY_WATCHES: usize = 32;

pub struct OpenFiles {
    tree: Arc<Tree>,
    reporter: Arc<Reporter>,
    state: Mutex<State>,
    /// When the run's descriptors were last searched, and the files that it could write to then.
    search: Mutex<Option<(Instant, HashSet<FileId>)>>,
}

#[derive(Default)]
struct State {
    files: HashMap<FileId, Entry>,
    /// Made when first needed, since a user may have only so many.
    watches: Option<Watches>,
}

struct Entry {
    file: Arc<File>,
    /// How many [`OpenFile`]s there are of it.
    users: usize,
    watch: Option<Watch>,
    tally: Tally,
    /// When a descriptor of it was last seen to be opened or closed.
    last_event: Instant,
}

/// A file that the run may be writing to.
pub struct OpenFile {
    /// Open for reading only, or it would count as a writer itself. Its offset is shared.
    pub file: Arc<File>,
    pub opened_at: Instant,
    pub id: FileId,
    tracker: Arc<OpenFiles>,
}

/// Who has a file open, and who has had.
#[derive(Clone, Copy)]
pub struct Writers {
    pub has_run: bool,
    /// Whether someone has it open who may be a writer outside the run.
    pub may_have_others: bool,
    /// Goes up whenever someone else has written to it.
    pub writes_by_others: u32,
    /// Changes whenever the run is known to have written to it.
    pub own_writes: u32,
}

impl Writers {
    fn new(has_run: bool, tally: Tally) -> Self {
        let may_have_others = tally.unexplained > 0;
        Self {
            has_run,
            may_have_others,
            writes_by_others: tally.closes_by_others,
            own_writes: tally.own_writes,
        }
    }
}

impl OpenFiles {
    pub fn new(tree: Arc<Tree>, reporter: Arc<Reporter>) -> Self {
        Self { tree, reporter, state: Mutex::default(), search: Mutex::default() }
    }

    /// `file` is any descriptor of it.
    pub fn follow(self: &Arc<Self>, file: impl AsFd) -> io::Result<OpenFile> {
        self.follow_with(file, reopen_to_read)
    }

    fn follow_with<F: AsFd>(
        self: &Arc<Self>,
        file: F,
        to_reader: impl FnOnce(F) -> io::Result<File>,
    ) -> io::Result<OpenFile> {
        let stat = rustix::fs::fstat(&file)?;
        let id = (stat.st_dev, stat.st_ino);
        let opened_at = Instant::now();
        let mut state = self.state.lock();
        let entry = match state.files.entry(id) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(free) => free.insert(Entry {
                file: Arc::new(to_reader(file)?),
                users: 0,
                watch: None,
                tally: Tally::default(),
                last_event: opened_at,
            }),
        };
        entry.users += 1;
        Ok(OpenFile { file: entry.file.clone(), opened_at, id, tracker: self.clone() })
    }

    /// Follows a file that has just been opened for the run to write to, and counts that open.
    pub fn follow_opened(self: &Arc<Self>, file: impl AsFd) -> io::Result<OpenFile> {
        let open = self.follow(file)?;
        let mut state = self.state.lock();
        if state.entry(open.id).watch.is_some() {
            state.read_events();
        }
        state.entry(open.id).tally.add_own_open();
        if state.watches.as_ref().is_none_or(|watches| watches.count() < MAX_EARLY_WATCHES) {
            self.watch(&mut state, open.id);
        }
        Ok(open)
    }

    /// The same for an open that may have been closed since. `file` is open for reading only.
    pub fn follow_opened_earlier(self: &Arc<Self>, file: File) -> io::Result<OpenFile> {
        let open = self.follow_with(file, Ok)?;
        self.state.lock().entry(open.id).tally.add_own_open();
        Ok(open)
    }

    /// Becomes readable when a watched file is opened, written to or closed.
    pub fn events(&self) -> Option<Arc<OwnedFd>> {
        let mut state = self.state.lock();
        state.read_events();
        Some(state.watches.as_ref()?.inotify.clone())
    }

    fn watch(&self, state: &mut State, id: FileId) {
        const ATTEMPT: &str = "watch open files, so an edit of yours in one may count as the run's";
        if state.watches.is_none() {
            state.watches = Watches::new().or_warn(&self.reporter, ATTEMPT);
        }
        if let (Some(watches), Some(entry)) = (&mut state.watches, state.files.get_mut(&id))
            && entry.watch.is_none()
        {
            entry.watch = watches.add(id, &entry.file).or_warn(&self.reporter, ATTEMPT);
        }
    }

    /// Searches the descriptors of the run, and those that reins holds for it. One search serves
    /// for all the files whose last event came before it.
    fn is_held_by_run(&self, id: FileId, since: Instant) -> bool {
        let mut search = self.search.lock();
        search.take_if(|(time, _)| *time < since || time.elapsed() > HANDOVER_TIME);
        let (_, held) = search.get_or_insert_with(|| {
            let began = Instant::now();
            let processes = self.tree.members().into_iter().chain([std::process::id() as i32]);
            let files = processes.flat_map(Tree::files_open_for_writing);
            (began, files.map(|(_, metadata)| file_id(&metadata)).collect())
        });
        held.contains(&id)
    }
}

impl State {
    fn entry(&mut self, id: FileId) -> &mut Entry {
        self.files.get_mut(&id).expect("an entry lasts as long as its open files")
    }

    fn read_events(&mut self) {
        let Some(watches) = &self.watches else { return };
        let is_complete = watches.read(|id, event| {
            if let Some(entry) = self.files.get_mut(&id) {
                entry.tally.add_event(event);
                if event != rustix::fs::inotify::ReadFlags::MODIFY {
                    entry.last_event = Instant::now();
                }
            }
        });
        if !is_complete {
            // Any file may have been written by anyone.
            self.files.values_mut().for_each(|entry| entry.tally.add_close_by_other());
        }
    }
}

impl OpenFile {
    /// Whether anyone may still write to it.
    pub fn is_open(&self) -> bool {
        self.lease().unwrap_or_else(|| self.writers().has_run)
    }

    /// Without a lease, a process that hides its descriptor could still write to a closed file.
    pub fn has_lease(&self) -> bool {
        self.lease().is_some()
    }

    /// To be called before the run opens it for writing again.
    pub fn expect_own_open(&self) {
        self.tracker.state.lock().entry(self.id).tally.expect_own_open();
    }

    /// Like [`OpenFile::writers`], from the tally alone, so another's latest write may be missing.
    pub fn known_writers(&self) -> Writers {
        let (tally, _) = self.tally();
        Writers::new(tally.unclosed > 0, tally)
    }

    pub fn writers(&self) -> Writers {
        // The kernel reports a close before it grants the lease, so the tally is never behind this.
        let has_writers = self.lease();
        let was_watched = self.tracker.state.lock().entry(self.id).watch.is_some();
        if !was_watched && has_writers != Some(false) {
            self.watch_late(has_writers.is_some());
        }
        let (tally, last_event) = self.tally();
        if has_writers == Some(false) || tally.unclosed > 0 {
            return Writers::new(has_writers != Some(false), tally);
        }
        if self.tracker.is_held_by_run(self.id, last_event) {
            return Writers::new(true, self.reopen_tally(was_watched));
        }
        // The run may have closed it during the search.
        let has_writers = self.lease();
        let (tally, last_event) = self.tally();
        let is_in_doubt = !was_watched || tally.unexplained > 0;
        let may_be_in_transit = is_in_doubt && last_event.elapsed() < HANDOVER_TIME;
        let mut writers = Writers::new(has_writers.is_none() && may_be_in_transit, tally);
        if has_writers == Some(true) && writers.may_have_others {
            // Someone who came after the run is writing to it still.
            writers.writes_by_others += 1;
        }
        writers
    }

    fn watch_late(&self, has_lease: bool) {
        let mut state = self.tracker.state.lock();
        self.tracker.watch(&mut state, self.id);
        // It may have been closed already, and then no close will be reported.
        if !has_lease {
            state.entry(self.id).tally.unclosed = 0;
        }
    }

    /// The tally, and the time of the last open or close.
    fn tally(&self) -> (Tally, Instant) {
        let mut state = self.tracker.state.lock();
        if state.entry(self.id).watch.is_some() {
            state.read_events();
        }
        let entry = state.entry(self.id);
        (entry.tally, entry.last_event)
    }

    /// The run still has a descriptor, so the close that was taken for its last was not its own.
    fn reopen_tally(&self, was_watched: bool) -> Tally {
        let mut state = self.tracker.state.lock();
        let Entry { tally, watch, .. } = state.entry(self.id);
        if tally.unclosed == 0 && watch.is_some() {
            if !was_watched {
                tally.unclosed = 1;
            } else if tally.unexplained > 0 && !tally.expects_own_open() {
                tally.unclosed = 1;
                tally.add_close_by_other();
            }
        }
        *tally
    }

    /// Whether it has writers, if a lease can tell.
    fn lease(&self) -> Option<bool> {
        // A lease belongs to the open file, which all users share.
        let _state = self.tracker.state.lock();
        reins_sys::file::has_writers(self.file.as_fd()).ok()
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        let mut state = self.tracker.state.lock();
        state.entry(self.id).users -= 1;
        if state.entry(self.id).users == 0
            && let Some(Entry { watch: Some(watch), .. }) = state.files.remove(&self.id)
            && let Some(watches) = &mut state.watches
        {
            watches.remove(watch);
        }
    }
}

/// Opens a file again, to read it. Its access time stays as it is where the kernel allows that.
pub fn reopen_to_read(file: impl AsFd) -> io::Result<File> {
    open_quietly(&reins_sys::file::fd_path(&file), OFlags::empty())
}

/// Opens a file for reading. Its access time stays, if the user owns it. With `O_NOFOLLOW` it may
/// be of any kind, so the open does not wait.
pub fn open_quietly(path: &Path, mut flags: OFlags) -> io::Result<File> {
    if flags.contains(OFlags::NOFOLLOW) {
        flags |= OFlags::NONBLOCK | OFlags::NOCTTY;
    }
    let open =
        |flags: OFlags| File::options().read(true).custom_flags(flags.bits() as i32).open(path);
    open(flags | OFlags::NOATIME).or_else(|_| open(flags))
}
