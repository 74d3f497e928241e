//! What the content guard does before and after each of the run's calls.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use reins_model::{Action, Change};
use reins_policy::{Judgement, MAX_CHECKED_BYTES, Zone};
use reins_supervisor::{Call, Tree, evidence};

use super::guard::{ContentGuard, OPEN_FILE_INTERVAL, POLL_INTERVAL, State};
use super::pinned_name::{PinnedName, Snapshot};
use super::write::GuardedWrite;
use crate::decide::{Concern, RunContext};
use crate::support::{Event, OrWarn};

/// Each holds two descriptors.
const MAX_OPEN_WRITES: usize = 128;
const MAX_REMOVED_BYTES: usize = 64 << 20;

/// A change to a guarded file that is being performed. No file is checked meanwhile.
pub struct GuardedChange<'a> {
    state: MutexGuard<'a, State>,
    /// What the file held, or what the run removed from there.
    old: Option<Snapshot>,
    name: PinnedName,
}

impl ContentGuard {
    pub fn new(run: Arc<RunContext>) -> io::Result<Self> {
        let state = Mutex::default();
        Ok(Self { run, state, is_busy: AtomicBool::new(false), has_work: Event::new()? })
    }

    /// A write that could not be checked and put back is asked about first.
    pub fn concern_beforehand(&self, action: &Action<'_>, call: &Call<'_>) -> Option<Concern> {
        let path = action.path()?;
        let why = if evidence::size(&call.as_seen(path))
            .is_some_and(|size| size > MAX_CHECKED_BYTES as u64)
        {
            "these settings can name a program, and are too large to check"
        } else if self.state.lock().open.len() >= MAX_OPEN_WRITES {
            "it acts after the run, and too many such files are open to check another"
        } else {
            return None;
        };
        Some(Concern {
            source: "sensitive",
            why: why.into(),
            topic: Some(format!("unchecked settings {}", path.display())),
        })
    }

    /// Judges the files that have been closed, and returns whether the call must wait for an answer
    /// about one of them: it uses that file, or comes from its writer.
    pub fn must_wait(&self, action: &Action<'_>, call: &Call<'_>) -> bool {
        if !self.is_busy.load(Ordering::SeqCst) {
            return false;
        }
        let mut state = self.state.lock();
        let uses = |path: &Path| action.path() == Some(path) || action.source() == Some(path);
        let is_exec = matches!(action, Action::Exec { .. });
        // A file that stays open must not slow every call down.
        self.check(&mut state, |write| {
            is_exec || uses(&write.path) || write.open.opened_at.elapsed() < OPEN_FILE_INTERVAL
        });
        let is_writer =
            |pid: i32| pid == call.pid() || is_exec && Tree::parent_of(call.pid()) == Some(pid);
        self.awaited(&state).any(|(path, pid)| uses(path) || is_writer(*pid))
    }

    pub fn wait_for_answers(&self, action: &Action<'_>, call: &Call<'_>) -> rustix::io::Result<()> {
        while self.must_wait(action, call) {
            call.keep_waiting()?;
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// Once the run's processes are gone: judges what they wrote last, and returns whether a
    /// question about that is open.
    pub fn has_open_questions(&self) -> bool {
        let mut state = self.state.lock();
        self.check(&mut state, |_| true);
        self.awaited(&state).next().is_some()
    }

    /// The unanswered changes that are waited for. An agent goes on with its old settings instead.
    fn awaited<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a (PathBuf, i32)> {
        state.unanswered.iter().filter(|(path, _)| self.run.policy.zone(path) != Zone::Scratch)
    }

    /// To be called just before an action's effect, with [`ContentGuard::after`] just after it.
    pub fn before(
        &self,
        action: &Action<'_>,
        call: &Call<'_>,
    ) -> io::Result<Option<GuardedChange<'_>>> {
        if let Action::Rename { from, is_directory: false, .. } = action
            && self.run.policy.is_judged_by_content(from)
        {
            self.note_removal(from, call)?;
        }
        match *action {
            Action::Delete { path, is_directory: false }
                if self.run.policy.is_judged_by_content(path) =>
            {
                self.note_removal(path, call)?;
                Ok(None)
            }
            _ => match written_path(action) {
                Some(path) if self.run.policy.is_judged_by_content(path) => {
                    self.begin(path, call).map(Some)
                }
                _ => Ok(None),
            },
        }
    }

    fn begin(&self, path: &Path, call: &Call<'_>) -> io::Result<GuardedChange<'_>> {
        let state = self.state.lock();
        let name = PinnedName::pin(&call.as_seen(path))?;
        let old = match state.open.iter().find(|write| write.path == path && write.is_provisional) {
            Some(unchecked) => unchecked.old.clone(),
            None if name.is_vacant() => state.removed.get(path).cloned(),
            None => name.snapshot(),
        };
        if let Some(old) = &old {
            self.run.policy.accept_content(path, &old.content);
            self.run.policy.keep_if_project_policy(path, &old.content).map_err(io::Error::other)?;
        }
        Ok(GuardedChange { state, old, name })
    }

    fn note_removal(&self, path: &Path, call: &Call<'_>) -> io::Result<()> {
        let GuardedChange { mut state, old, .. } = self.begin(path, call)?;
        self.forget_hidden_writes(&mut state, path);
        if state.removed.values().map(|snapshot| snapshot.content.len() + 4096).sum::<usize>()
            > MAX_REMOVED_BYTES
        {
            state.removed.clear();
        }
        state.removed.extend(old.map(|old| (path.to_owned(), old)));
        Ok(())
    }

    /// What is written to a file that has lost its name is lost, as it would be without reins.
    fn forget_hidden_writes(&self, state: &mut State, path: &Path) {
        let count = state.open.len();
        state.open.retain(|write| write.path != path || !write.is_hidden);
        if state.open.len() < count {
            self.finish(state, path);
        }
    }

    /// Follows a file that the run has just opened, if its content is to be judged or noted.
    pub fn after(
        &self,
        change: Option<GuardedChange<'_>>,
        action: &Action<'_>,
        judgement: &Judgement,
        call: &Call<'_>,
    ) {
        let Some(path) = written_path(action) else { return };
        let GuardedChange { mut state, old, name } = match change {
            Some(change) => change,
            None if self.run.policy.is_being_written(path) => {
                match PinnedName::pin(&call.as_seen(path)) {
                    Ok(name) => GuardedChange { state: self.state.lock(), old: None, name },
                    Err(_) => return self.run.policy.finish_secret_file(path, None),
                }
            }
            None => return,
        };
        state.removed.remove(path);
        if action.source().is_some() {
            self.forget_hidden_writes(&mut state, path);
        }
        let is_provisional = judgement.is_provisional;
        if !is_provisional
            && (!self.run.policy.is_being_written(path) || state.open.len() >= MAX_OPEN_WRITES)
        {
            self.run.policy.finish_secret_file(path, None);
            return;
        }
        let Some(open) = name.open().and_then(|file| self.run.open_files.follow(file).ok()) else {
            self.run.policy.finish_secret_file(path, None);
            // A FIFO, or a file with no permission to read, could never be checked.
            let attempt =
                format!("take back a change to {}, which acts after the run", path.display());
            if is_provisional
                && name.put(old.as_ref()).or_warn(&self.run.reporter, &attempt).is_some()
            {
                let line = format!("took back a change to {}: it cannot be read", path.display());
                self.run.reporter.warn(line);
            }
            return;
        };
        let is_followed = |write: &GuardedWrite| {
            write.path == path
                && write.is_provisional >= is_provisional
                && write.name.holds(&write.open.file)
        };
        if state.open.iter().any(is_followed) {
            return;
        }
        let mut write = GuardedWrite {
            path: path.to_owned(),
            is_exposed: GuardedWrite::has_other_names(action, &open.file),
            name,
            open,
            old,
            is_provisional,
            is_hidden: false,
            kept_as: None,
            writer: crate::decide::origin_of(call),
            looked_at: Instant::now(),
        };
        if is_provisional {
            self.run.policy.mark_unchecked(path);
            if self.run.policy.may_hide_unchecked(path) {
                self.hide(&mut write);
            }
        }
        state.open.push(write);
        if !self.is_busy.swap(true, Ordering::SeqCst) {
            self.has_work.raise();
        }
    }

    /// Puts back a guarded file that the run removed in order to make the change that was refused.
    pub fn restore_removed(&self, action: &Action<'_>, call: &Call<'_>) {
        let path = match action {
            Action::Write { path, .. }
            | Action::Rename { to: path, .. }
            | Action::Link { to: path, .. } => *path,
            _ => return,
        };
        let Some(old) = self.state.lock().removed.remove(path) else { return };
        if let Ok(name) = PinnedName::pin(&call.as_seen(path))
            && name.is_vacant()
        {
            name.put(Some(&old)).or_warn(&self.run.reporter, "put a removed file back");
        }
    }
}

/// The file whose content an action sets.
fn written_path<'a>(action: &Action<'a>) -> Option<&'a Path> {
    match *action {
        Action::Write { path, change: Change::Create | Change::Content } => Some(path),
        Action::Rename { to, is_directory: false, .. } | Action::Link { to, .. } => Some(to),
        _ => None,
    }
}
