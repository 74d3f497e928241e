//! What a run that is killed leaves on an engine, and how the next one clears that up.

use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use reins_containers::{Address, HandBack, Owners, Period, Removed};
use reins_git::Git;
use reins_history::TreeChangeKind;
use reins_store::{RunDir, Runs, some_of};
use reins_sys::LogError;
use serde::{Deserialize, Serialize};

use super::attribution::Attributor;
use super::covers::is_git_packs;
use crate::support::describe;

/// In the state folder. It has a folder for each run that may have containers.
const FOLDER: &str = "containers";
/// The number is the format's version.
const NOTE: &str = "note-1.json";
const MAX_NAMED: usize = 5;
/// If no container is running any more, a later change than this is taken for a person's.
const MAX_TIME_AFTER_KILL: Duration = Duration::from_secs(600);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub engines: Vec<Address>,
    /// The folders whose changes are not all journalled.
    pub writable: Vec<PathBuf>,
    /// The files in those that the containers cannot change.
    pub replaced: Vec<PathBuf>,
}

/// One run's folder, which also holds the masked copies that its containers have.
pub struct Leftovers {
    pub folder: PathBuf,
    note: Mutex<Note>,
}

impl Leftovers {
    pub fn of(state: &Path, run: &str) -> Self {
        Self { folder: state.join(FOLDER).join(run), note: Mutex::default() }
    }

    pub fn edit(&self, edit: impl FnOnce(&mut Note)) -> io::Result<()> {
        let mut note = self.note.lock();
        let mut edited = note.clone();
        edit(&mut edited);
        if edited != *note {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let draft = self.folder.join("draft");
            std::fs::write(&draft, serde_json::to_vec(&edited)?)?;
            std::fs::rename(draft, self.folder.join(NOTE))?;
            *note = edited;
        }
        Ok(())
    }

    pub fn remove(&self) {
        std::fs::remove_dir_all(&self.folder).log_error("remove a run's notes on containers");
    }
}

/// A line for the user, if anything was removed.
pub fn describe_removed(removed: &Removed) -> Option<String> {
    let names = [&removed.running[..], &removed.stopped].concat();
    let verb = if removed.running.is_empty() { "removed" } else { "stopped and removed" };
    let count = describe::counted(names.len(), "container");
    (!names.is_empty()).then(|| format!("{verb} {count}: {}", some_of(&names, MAX_NAMED)))
}

/// Removes the containers of runs that were killed, and journals what those changed. `state` is
/// the user's state folder. Returns lines for the user.
pub fn clear_up_containers(state: &Path) -> Vec<String> {
    let runs = Runs::new(state.to_owned());
    let mut lines = Vec::new();
    for entry in state.join(FOLDER).read_dir().into_iter().flatten().flatten() {
        let id = entry.file_name().to_string_lossy().into_owned();
        if RunDir::open(&runs.folder().join(&id)).is_ok_and(|run| run.is_live()) {
            continue;
        }
        // An engine that is not running now is tried again next time.
        let removed =
            clear_up(&runs, &id, &Leftovers::of(state, &id)).log_error("clear up containers");
        let described = removed.iter().flatten().filter_map(describe_removed);
        lines.extend(described.map(|line| format!("cleared up after run {id}: {line}")));
    }
    lines
}

fn clear_up(runs: &Runs, id: &str, leftovers: &Leftovers) -> io::Result<Vec<Removed>> {
    let lock = std::fs::File::open(&leftovers.folder)?;
    lock.lock()?;
    let note: Note = serde_json::from_slice(&std::fs::read(leftovers.folder.join(NOTE))?)?;
    let noted = leftovers.folder.join(NOTE).metadata()?.modified()?;
    let run = RunDir::open(&runs.folder().join(id)).ok();
    let mut all = Vec::new();
    for (index, address) in note.engines.iter().enumerate() {
        let is_last = index + 1 == note.engines.len();
        let journal = |removed: &Removed, hand_back: HandBack<'_>| {
            if let Some(run) = run.as_ref().filter(|_| is_last && !note.writable.is_empty()) {
                let was_running = all.iter().chain([removed]).any(|each| !each.running.is_empty());
                let last_sign_of_life =
                    run.journal_changed().map_or(noted, |changed| changed.max(noted));
                let latest = if was_running {
                    SystemTime::now()
                } else {
                    last_sign_of_life + MAX_TIME_AFTER_KILL
                };
                journal_changes(run, &note, latest, hand_back)
                    .log_error("journal a container's changes");
            }
        };
        let removed = reins_containers::clear_up(address, id, &leftovers.folder, &journal)?;
        all.push(removed);
    }
    leftovers.remove();
    Ok(all)
}

/// A change after `latest` is left out, unless it is sure to be a container's or is a removal.
fn journal_changes(
    run: &RunDir,
    note: &Note,
    latest: SystemTime,
    hand_back: HandBack<'_>,
) -> io::Result<()> {
    let recorder = run.recorder();
    let mut snapshot = recorder.load_snapshot()?;
    let is_skipped =
        |path: &Path| is_git_packs(path) || note.replaced.iter().any(|file| file == path);
    let is_in_time = |path: &Path| {
        let changed = path.symlink_metadata().map_or(0, |found| found.ctime().max(0) as u64);
        UNIX_EPOCH + Duration::from_secs(changed) <= latest
    };
    let seq = run.last_seq().unwrap_or(1);
    let mut attributor = Attributor::new(Git::installed());
    for top in &note.writable {
        recorder.note_owners(&mut snapshot, top);
        let found = snapshot.compare(top, &is_skipped);
        let attribution = attributor.attribute(&found, Period::Background, &recorder);
        let taken = Vec::from_iter(found.taken.into_iter().map(|(path, _)| path));
        if !taken.is_empty() {
            hand_back(top, &taken, Owners::All).log_error("hand a container's files back");
        }
        let mut changes = snapshot.compare(top, &is_skipped).changes;
        attribution.mark(&mut changes);
        for change in changes {
            let was_taken = taken.iter().any(|above| change.path.starts_with(above));
            if change.kind == TreeChangeKind::Deleted || was_taken || is_in_time(&change.path) {
                recorder.journal_tree_change(seq, &mut snapshot, &change)?;
            }
        }
    }
    recorder.finish()?;
    recorder.remove_snapshot();
    Ok(())
}
