//! The folders that running containers share with the run.
//!
//! A container's changes are found by comparing with a snapshot. The run's own are journalled as
//! ever, so each is kept out of that comparison: what a container did to the name is journalled
//! before it, and the snapshot takes the result in soon after.
//!
//! `snapshot` is locked before `names` and the journal, and never while a question is open.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
use reins_containers::{CoverKind, HandBack, Owners, Period, SharedFiles};
use reins_git::Git;
use reins_history::{Snapshot, TreeChange, TreeChangeKind, TreeChanges};
use reins_model::{Action, Change, Record, RecordKind};
use reins_supervisor::Call;
use reins_sys::LogError;
use rustix::io::Errno;

use super::attribution::{Attribution, Attributor};
use super::changes::ContainerChanges;
use super::covers::{Covers, is_git_packs};
use super::exposures::Exposures;
use super::leftovers::Leftovers;
use crate::decide::{Concern, GuardRequest, RunContext};
use crate::guards::masks::SecretFinder;
use crate::guards::observer::{Observer, Performed};
use crate::guards::undo::{Journal, Paused};
use crate::support::{Caller, OrWarn, ScratchUse, describe, programs};

/// How soon the snapshot takes in what the run has changed.
const CATCH_UP_INTERVAL: Duration = Duration::from_millis(50);
const RECORD: &str = "record a container's changes";

pub struct SharedFolders {
    pub(super) run: Arc<RunContext>,
    journal: Arc<Journal>,
    pub(super) covers: Covers,
    pub(super) leftovers: Leftovers,
    pub(super) exposures: Exposures,
    /// Written while an engine looks up what it mounts. Read while the run could redirect that.
    pub(super) names: RwLock<()>,
    /// By container id. `writable` has only what is journalled.
    containers: RwLock<BTreeMap<String, SharedFiles>>,
    snapshot: Mutex<Snapshot>,
    /// Locked after `snapshot`. It is made when first needed.
    attributor: Mutex<Option<Attributor>>,
    /// What the run has changed, and the snapshot has yet to take in.
    changed_by_run: Mutex<HashSet<PathBuf>>,
    catching_up: Once,
    has_ended: AtomicBool,
}

impl SharedFolders {
    pub fn new(run: Arc<RunContext>, journal: Arc<Journal>, finder: Arc<SecretFinder>) -> Self {
        let leftovers = Leftovers::of(&run.policy.places.state, run.dir.id());
        Self {
            covers: Covers::new(run.clone(), finder, leftovers.folder.clone()),
            leftovers,
            exposures: Exposures::default(),
            run,
            journal,
            names: RwLock::default(),
            containers: RwLock::default(),
            snapshot: Mutex::default(),
            attributor: Mutex::default(),
            changed_by_run: Mutex::default(),
            catching_up: Once::new(),
            has_ended: AtomicBool::new(false),
        }
    }

    /// The topmost folders that the containers, other than `except`, can change.
    fn tops(&self, except: Option<&str>) -> Vec<PathBuf> {
        let containers = self.containers.read();
        let others = containers.iter().filter(|(id, _)| Some(id.as_str()) != except);
        let mut tops = Vec::from_iter(BTreeSet::from_iter(
            others.flat_map(|(_, files)| files.writable.clone()),
        ));
        tops.dedup_by(|inner, outer| inner.starts_with(outer));
        tops
    }

    fn top_of(&self, path: &Path) -> Option<PathBuf> {
        let containers = self.containers.read();
        let writable = containers.values().flat_map(|files| &files.writable);
        writable.filter(|top| path.starts_with(top)).min().cloned()
    }

    pub(super) fn has_writers(&self) -> bool {
        !self.tops(None).is_empty()
    }

    /// Whether no container can change it, so that it need not be saved or compared.
    fn is_out_of_reach(&self, path: &Path) -> bool {
        let containers = self.containers.read();
        is_git_packs(path)
            || containers.values().any(|files| files.replaced.iter().any(|file| file == path))
    }

    pub(super) fn share(self: &Arc<Self>, id: &str, files: &SharedFiles) -> Result<(), String> {
        let mut files = files.clone();
        files.writable.retain(|source| self.run.locations.is_journalled(source));
        let mut snapshot = self.snapshot.lock();
        let followed = self.tops(None);
        self.containers.write().insert(id.to_owned(), files.clone());
        let is_skipped = |path: &Path| {
            self.is_out_of_reach(path) || followed.iter().any(|top| path.starts_with(top))
        };
        let mut unsaved = None;
        for top in files.writable.iter().filter(|top| !is_skipped(top)) {
            unsaved = unsaved.or(self.journal.recorder.save_tree(&mut snapshot, top, &is_skipped));
            self.journal.recorder.note_owners(&mut snapshot, top);
        }
        self.take_in_changes_of_run(&mut snapshot);
        let stored = self.store(&mut snapshot);
        drop(snapshot);
        let outcome = stored.map_err(|error| format!("its files cannot be saved: {error}"));
        let outcome = outcome.and_then(|()| {
            unsaved.map_or(Ok(()), |unsaved| self.confirm_loss(&files.name, unsaved))
        });
        if outcome.is_err() {
            self.containers.write().remove(id);
            self.store(&mut self.snapshot.lock()).log_error("note what containers can change");
        }
        self.catching_up.call_once(|| self.keep_catching_up());
        outcome
    }

    fn confirm_loss(&self, container: &str, (path, why): (PathBuf, String)) -> Result<(), String> {
        let path = describe::path(&self.run.policy, &path);
        let concern = Concern {
            source: "history",
            why: format!("it could change {path}, which cannot be saved for undo: {why}"),
            topic: Some("changes that cannot be undone".into()),
        };
        let record =
            Record::note(RecordKind::Container.as_str(), format!("start container {container}"));
        let permitted = self.run.decider.permit(GuardRequest { concern, record }, self);
        permitted.map(drop).map_err(|refused| refused.to_string())
    }

    /// Lets the next run journal the containers' changes, if this one is killed.
    fn store(&self, snapshot: &mut Snapshot) -> io::Result<()> {
        self.journal.recorder.store_snapshot(snapshot)?;
        let replaced = Vec::from_iter(
            self.containers.read().values().flat_map(|files| files.replaced.clone()),
        );
        self.leftovers.edit(|note| (note.writable, note.replaced) = (self.tops(None), replaced))
    }

    fn keep_catching_up(self: &Arc<Self>) {
        let shared = self.clone();
        let work = move || {
            while shared.run.shutdown.sleep(CATCH_UP_INTERVAL) {
                shared.catch_up();
            }
        };
        let thread = std::thread::Builder::new().name("containers".into()).spawn(work);
        thread.or_warn(&self.run.reporter, "follow the files of containers");
    }

    pub(super) fn catch_up(&self) {
        if !self.changed_by_run.lock().is_empty() {
            self.take_in_changes_of_run(&mut self.snapshot.lock());
        }
    }

    fn take_in_changes_of_run(&self, snapshot: &mut Snapshot) {
        let is_being_written = |path: &PathBuf| {
            let file = reins_sys::file::open_regular(path);
            file.is_ok_and(|file| reins_sys::file::has_writers(file.as_fd()) == Ok(true))
        };
        let changed = std::mem::take(&mut *self.changed_by_run.lock());
        let (open, closed): (Vec<_>, Vec<_>) = changed.into_iter().partition(is_being_written);
        open.iter().for_each(|path| self.exposures.note_write_of_run(path));
        self.changed_by_run.lock().extend(open);
        for path in closed {
            self.journal.recorder.save_tree(snapshot, &path, &|path| self.is_out_of_reach(path));
        }
        self.journal.recorder.store_snapshot(snapshot).or_warn(&self.run.reporter, RECORD);
    }

    pub(super) fn new_secrets(&self, top: &Path) -> io::Result<Vec<PathBuf>> {
        // What the run writes to a masked file has its secrets put back.
        let is_runs =
            |path: &Path| self.exposures.is_written_by_run(path) && !self.is_out_of_reach(path);
        if is_runs(top) && !top.is_dir() {
            return Ok(Vec::new());
        }
        let paths = self.covers.find(top, false)?.into_iter().map(|cover| cover.path);
        Ok(paths.filter(|path| !is_runs(path)).collect())
    }

    fn is_changed_by_run(&self, path: &Path) -> bool {
        let changed = self.changed_by_run.lock();
        !changed.is_empty() && path.ancestors().any(|above| changed.contains(above))
    }

    pub(super) fn record_changes(
        &self,
        ended: Option<&str>,
        period: Period,
        hand_back: HandBack<'_>,
    ) {
        let mut snapshot = self.snapshot.lock();
        self.take_in_changes_of_run(&mut snapshot);
        let remaining = self.tops(ended);
        for top in self.tops(None) {
            let is_in_use = |path: &Path| {
                remaining.iter().any(|other| other.starts_with(path) || path.starts_with(other))
            };
            let found = self.compare(&snapshot, &top);
            let attribution = self.attribute(&found, period);
            let changes = self.hand_back(&snapshot, &top, found, &is_in_use, hand_back);
            self.record(&mut snapshot, &top, changes, &attribution, &is_in_use)
                .or_warn(&self.run.reporter, RECORD);
        }
        if let Some(id) = ended {
            self.containers.write().remove(id);
        }
        self.store(&mut snapshot).or_warn(&self.run.reporter, RECORD);
    }

    fn attribute(&self, found: &TreeChanges, period: Period) -> Attribution {
        let new = || Attributor::new(programs::trusted_program(&self.run.policy, "git").map(Git));
        let mut attributor = self.attributor.lock();
        attributor.get_or_insert_with(new).attribute(found, period, &self.journal.recorder)
    }

    fn compare(&self, snapshot: &Snapshot, top: &Path) -> TreeChanges {
        snapshot.compare(top, &|path| self.is_out_of_reach(path) || self.is_changed_by_run(path))
    }

    /// A container that is still running may need its files to keep their owner, unless that is root.
    fn hand_back(
        &self,
        snapshot: &Snapshot,
        top: &Path,
        found: TreeChanges,
        is_in_use: &dyn Fn(&Path) -> bool,
        hand_back: HandBack<'_>,
    ) -> Vec<TreeChange> {
        let (in_use, free): (Vec<_>, Vec<_>) =
            found.taken.into_iter().partition(|(path, _)| is_in_use(path));
        let roots = in_use.into_iter().filter(|(_, owner)| *owner == 0).collect();
        let mut has_handed_back = false;
        for (taken, owners) in [(free, Owners::All), (roots, Owners::Root)] {
            let paths = Vec::from_iter(taken.into_iter().map(|(path, _)| path));
            if !paths.is_empty() {
                hand_back(top, &paths, owners)
                    .or_warn(&self.run.reporter, "make you the owner of a container's files");
                self.covers.handed_back.lock().extend(paths);
                has_handed_back = true;
            }
        }
        if has_handed_back { self.compare(snapshot, top).changes } else { found.changes }
    }

    fn record(
        &self,
        snapshot: &mut Snapshot,
        top: &Path,
        mut changes: Vec<TreeChange>,
        attribution: &Attribution,
        is_in_use: &dyn Fn(&Path) -> bool,
    ) -> io::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        self.journal.versions.catch_up();
        let made = self.changes_in(top);
        let taken_back = made.take_back_refused(snapshot, &changes);
        if taken_back
            .or_warn(&self.run.reporter, "take back a container's change to a guarded file")
            != Some(false)
        {
            changes = self.compare(snapshot, top).changes;
        }
        attribution.mark(&mut changes);
        for change in &changes {
            made.journal(snapshot, change)?;
            let is_folder_kept = change.kind == TreeChangeKind::Access && change.path.is_dir();
            if change.kind != TreeChangeKind::Deleted && !is_folder_kept && is_in_use(&change.path)
            {
                self.journal
                    .recorder
                    .save_tree(snapshot, &change.path, &|path| self.is_out_of_reach(path));
            }
        }
        Ok(())
    }

    fn changes_in(&self, top: &Path) -> ContainerChanges<'_> {
        let containers = self.containers.read();
        let overlaps = |other: &PathBuf| other.starts_with(top) || top.starts_with(other);
        let writers = containers.values().filter(|files| files.writable.iter().any(overlaps));
        let names = Vec::from_iter(writers.map(|files| files.name.as_str()));
        ContainerChanges {
            run: &self.run,
            journal: &self.journal,
            program: format!("container {}", names.join(" or ")),
        }
    }

    /// Makes a folder for a container, as a change of the run's.
    pub(super) fn create_folder(&self, path: &Path) -> io::Result<()> {
        let missing = path.ancestors().take_while(|above| above.symlink_metadata().is_err()).last();
        let Some(top) = missing else { return Ok(()) };
        let mut snapshot = self.snapshot.lock();
        // What a person has allowed may be beyond this user, and is then left to the engine.
        if std::fs::create_dir_all(path).log_error("make a bind's source").is_none() {
            return Ok(());
        }
        if self.run.locations.is_untouched_scratch(top) {
            self.run.locations.set_scratch_use(top, ScratchUse::Temporary);
        } else if self.run.locations.is_journalled(top) && self.top_of(top).is_none() {
            let change = TreeChange {
                path: top.to_owned(),
                kind: TreeChangeKind::Created,
                beneath: Vec::new(),
                is_uncertain: false,
            };
            let made = ContainerChanges {
                run: &self.run,
                journal: &self.journal,
                program: "reins".into(),
            };
            made.journal(&mut snapshot, &change)?;
        }
        Ok(())
    }

    /// Journals what containers have done to the names that the run is about to change.
    pub fn before_change(&self, action: &Action<'_>) {
        if !matches!(action, Action::Read { .. }) && !self.containers.read().is_empty() {
            action.path().into_iter().for_each(|path| self.exposures.note_write_of_run(path));
        }
        for (top, path) in self.followed_names(action) {
            if self.is_changed_by_run(path) {
                continue;
            }
            let mut snapshot = self.snapshot.lock();
            let first = snapshot.topmost_new(&top, path);
            let found = self.compare(&snapshot, first);
            let attribution = self.attribute(&found, Period::Background);
            self.record(&mut snapshot, first, found.changes, &attribution, &|_| true)
                .or_warn(&self.run.reporter, RECORD);
            self.changed_by_run.lock().insert(path.to_owned());
        }
    }

    /// The names that an action changes and a container could, each with its topmost shared folder.
    fn followed_names<'a>(&self, action: &Action<'a>) -> Vec<(PathBuf, &'a Path)> {
        if matches!(action, Action::Read { .. }) || self.containers.read().is_empty() {
            return Vec::new();
        }
        // That would stand for all that is in the folder.
        if matches!(action, Action::Write { path, change: Change::Access | Change::Attributes } if path.is_dir())
        {
            return Vec::new();
        }
        let names = action.source().into_iter().chain(action.path());
        names.filter_map(|path| Some((self.top_of(path)?, path))).collect()
    }

    /// Keeps engines from mounting while an action could redirect them. Fails if the action would
    /// show a running container a secret.
    pub fn hold_names(
        &self,
        action: &Action<'_>,
        call: &Call<'_>,
    ) -> Result<Option<RwLockReadGuard<'_, ()>>, Errno> {
        let moves_names = match *action {
            Action::Rename { .. } | Action::Link { .. } | Action::Delete { .. } => true,
            Action::Write { change: Change::CreateSymlink { .. }, .. } => true,
            // A masked file is moved by making a copy with its real values.
            Action::Write { path, change: Change::Create } => {
                !self.containers.read().is_empty() && self.run.policy.is_kept_masked(path)
            }
            _ => false,
        };
        if !moves_names {
            return Ok(None);
        }
        let held = self.names.read();
        let containers = self.containers.read();
        let Some(files) = containers.values().find(|files| self.would_uncover(action, files))
        else {
            return Ok(Some(held));
        };
        let path = describe::path(&self.run.policy, action.path().unwrap_or(Path::new("")));
        let line = format!(
            "{path} is busy: the container {} would see its secrets. Stop that first",
            files.name
        );
        self.run.reporter.tell_once(call, &line, &line);
        Err(Errno::BUSY)
    }

    /// A cover is a mount on one file. It goes when that file's name does.
    fn would_uncover(&self, action: &Action<'_>, files: &SharedFiles) -> bool {
        let holds_covered = |path: &Path| {
            files.replaced.iter().any(|file| file.starts_with(path) || path.starts_with(file))
        };
        if action.source().into_iter().chain(action.path()).any(holds_covered) {
            return true;
        }
        let brings_secret = |from: &Path, to: &Path| {
            let is_entered = |top: &PathBuf| to.starts_with(top) && !from.starts_with(top);
            let has_secret = |covers: Vec<reins_containers::Cover>| {
                covers.iter().any(|cover| matches!(cover.kind, CoverKind::Replaced(_)))
            };
            files.sources.iter().any(is_entered)
                && self.covers.find(from, false).map_or(true, has_secret)
        };
        match *action {
            Action::Rename { from, to, exchange, .. } => {
                brings_secret(from, to) || exchange && brings_secret(to, from)
            }
            Action::Link { from, to } => brings_secret(from, to),
            Action::Write { path, change: Change::Create } => {
                files.sources.iter().any(|top| path.starts_with(top))
            }
            _ => false,
        }
    }

    pub(super) fn pause_for_undo(&self) -> impl Paused {
        DuringUndo { shared: self, snapshot: self.snapshot.lock() }
    }

    /// Ends the questions that are open.
    pub(super) fn end(&self) {
        self.has_ended.store(true, SeqCst);
    }

    pub(super) fn finish(&self, is_clear: bool) {
        self.journal.recorder.remove_snapshot();
        if is_clear {
            self.leftovers.remove();
        }
    }
}

impl Observer for SharedFolders {
    fn performed(&self, performed: &Performed<'_>) {
        for (_, path) in self.followed_names(performed.action) {
            self.changed_by_run.lock().insert(path.to_owned());
        }
    }
}

impl Caller for SharedFolders {
    fn can_wait(&self) -> bool {
        !self.has_ended.load(SeqCst)
    }

    fn keep_waiting(&self) -> rustix::io::Result<()> {
        if self.can_wait() { Ok(()) } else { Err(Errno::CANCELED) }
    }
}

/// What an undo changes is no container's work, so the snapshot takes it in.
struct DuringUndo<'a> {
    shared: &'a SharedFolders,
    snapshot: MutexGuard<'a, Snapshot>,
}

impl Paused for DuringUndo<'_> {}

impl Drop for DuringUndo<'_> {
    fn drop(&mut self) {
        let Self { shared, snapshot } = self;
        for top in shared.tops(None) {
            shared.journal.recorder.save_tree(snapshot, &top, &|path| shared.is_out_of_reach(path));
        }
    }
}
