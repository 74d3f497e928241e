//! Checks what is written in place to hooks and settings, which cannot be seen first.
//!
//! ```text
//! open ─ (hidden) ─ closed ─ judged ─┬─ accepted
//!                                    └─ taken back ─ question ─┬─ accepted
//!                                                              └─ the old file stays
//! ```
//!
//! A closed file is judged at the run's next trapped call, or by this watcher if that comes first.
//! `files` is locked after the supervisor's change lock, and never while a question is open.

mod check;
mod slot;
mod write;

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use reins_model::{Action, Change};
use reins_policy::{Judgement, MAX_CHECKED_BYTES, Policy, Zone};
use reins_supervisor::{Call, Tree, evidence};
use reins_sys::LogError;
use rustix::event::{EventfdFlags, eventfd};

use self::slot::{Slot, Version};
use self::write::Write;
use crate::decide::{Concern, Decider};
use crate::report::Reporter;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How often a file that stays open is looked at.
const OPEN_FILE_INTERVAL: Duration = Duration::from_millis(200);
/// Each holds two descriptors.
const MAX_OPEN_WRITES: usize = 128;
const MAX_REMOVED_BYTES: usize = 64 << 20;

pub struct ContentGuard {
    files: Mutex<Files>,
    /// Whether `files` has a write or a question. Every trapped call reads this.
    is_busy: AtomicBool,
    /// Wakes the watcher when it has become busy.
    wake: OwnedFd,
    policy: Arc<Policy>,
    decider: Arc<Decider>,
    reporter: Arc<Reporter>,
}

#[derive(Default)]
struct Files {
    open: Vec<Write>,
    /// The changes that the watcher has yet to ask about.
    taken_back: Vec<TakenBack>,
    /// The file and the writer of each change that waits for an answer.
    unanswered: Vec<(PathBuf, i32)>,
    /// The last content of the guarded files that the run has removed.
    removed: HashMap<PathBuf, Version>,
}

struct TakenBack {
    write: Write,
    new: Option<Version>,
}

/// A change to a guarded file that is being performed. No file is checked meanwhile.
pub struct GuardedChange<'a> {
    files: MutexGuard<'a, Files>,
    /// What the file held, or what the run removed from there.
    old: Option<Version>,
    slot: Slot,
}

impl ContentGuard {
    pub fn new(
        policy: Arc<Policy>,
        decider: Arc<Decider>,
        reporter: Arc<Reporter>,
    ) -> io::Result<Self> {
        let wake = eventfd(0, EventfdFlags::CLOEXEC)?;
        Ok(Self {
            files: Mutex::default(),
            is_busy: AtomicBool::new(false),
            wake,
            policy,
            decider,
            reporter,
        })
    }

    /// A write that could not be checked and put back is asked about first.
    pub fn concern_beforehand(&self, path: &Path, call: &Call<'_>) -> Option<Concern> {
        let why = if evidence::size(&call.as_seen(path))
            .is_some_and(|size| size > MAX_CHECKED_BYTES as u64)
        {
            "these settings can name a program, and are too large to check"
        } else if self.files.lock().open.len() >= MAX_OPEN_WRITES {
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
    pub fn holds(&self, action: &Action<'_>, call: &Call<'_>) -> bool {
        if !self.is_busy.load(Ordering::SeqCst) {
            return false;
        }
        let mut files = self.files.lock();
        let uses = |path: &Path| action.path() == Some(path) || action.source() == Some(path);
        let is_exec = matches!(action, Action::Exec { .. });
        // A file that stays open must not slow every call down.
        self.check(&mut files, |write| {
            is_exec || uses(&write.path) || write.opened_at.elapsed() < OPEN_FILE_INTERVAL
        });
        let is_writer =
            |pid: i32| pid == call.pid() || is_exec && Tree::parent_of(call.pid()) == Some(pid);
        self.awaited(&files).any(|(path, pid)| uses(path) || is_writer(*pid))
    }

    pub fn wait_for_answers(&self, action: &Action<'_>, call: &Call<'_>) -> rustix::io::Result<()> {
        while self.holds(action, call) {
            call.keep_waiting()?;
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// Once the run's processes are gone: judges what they wrote last, and returns whether a
    /// question about that is open.
    pub fn has_open_questions(&self) -> bool {
        let mut files = self.files.lock();
        self.check(&mut files, |_| true);
        self.awaited(&files).next().is_some()
    }

    /// The unanswered changes that are waited for. An agent goes on with its old settings instead.
    fn awaited<'a>(&'a self, files: &'a Files) -> impl Iterator<Item = &'a (PathBuf, i32)> {
        files.unanswered.iter().filter(|(path, _)| self.policy.zone(path) != Zone::Scratch)
    }

    /// To be called just before an action's effect, with [`ContentGuard::after`] just after it.
    pub fn before(
        &self,
        action: &Action<'_>,
        call: &Call<'_>,
    ) -> io::Result<Option<GuardedChange<'_>>> {
        if let Action::Rename { from, is_directory: false, .. } = action
            && self.policy.is_judged_by_content(from)
        {
            self.note_removal(from, call)?;
        }
        match *action {
            Action::Delete { path, is_directory: false }
                if self.policy.is_judged_by_content(path) =>
            {
                self.note_removal(path, call)?;
                Ok(None)
            }
            _ => match written_path(action) {
                Some(path) if self.policy.is_judged_by_content(path) => {
                    self.begin(path, call).map(Some)
                }
                _ => Ok(None),
            },
        }
    }

    fn begin(&self, path: &Path, call: &Call<'_>) -> io::Result<GuardedChange<'_>> {
        let files = self.files.lock();
        let slot = Slot::pin(&call.as_seen(path))?;
        let old = match files.open.iter().find(|write| write.path == path && write.is_provisional) {
            Some(unchecked) => unchecked.old.clone(),
            None if slot.is_vacant() => files.removed.get(path).cloned(),
            None => slot.version(),
        };
        if let Some(old) = &old {
            self.policy.accept_content(path, &old.content);
            self.policy.keep_if_project_policy(path, &old.content).map_err(io::Error::other)?;
        }
        Ok(GuardedChange { files, old, slot })
    }

    fn note_removal(&self, path: &Path, call: &Call<'_>) -> io::Result<()> {
        let GuardedChange { mut files, old, .. } = self.begin(path, call)?;
        self.forget_hidden_writes(&mut files, path);
        if files.removed.values().map(|version| version.content.len() + 4096).sum::<usize>()
            > MAX_REMOVED_BYTES
        {
            files.removed.clear();
        }
        files.removed.extend(old.map(|old| (path.to_owned(), old)));
        Ok(())
    }

    /// What is written to a file that has lost its name is lost, as it would be without reins.
    fn forget_hidden_writes(&self, files: &mut Files, path: &Path) {
        let count = files.open.len();
        files.open.retain(|write| write.path != path || !write.is_hidden);
        if files.open.len() < count {
            self.finish(files, path);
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
        let GuardedChange { mut files, old, slot } = match change {
            Some(change) => change,
            None if self.policy.is_being_written(path) => match Slot::pin(&call.as_seen(path)) {
                Ok(slot) => GuardedChange { files: self.files.lock(), old: None, slot },
                Err(_) => return self.policy.finish_secret_file(path, None),
            },
            None => return,
        };
        files.removed.remove(path);
        if action.source().is_some() {
            self.forget_hidden_writes(&mut files, path);
        }
        let is_provisional = judgement.is_provisional;
        if !is_provisional
            && (!self.policy.is_being_written(path) || files.open.len() >= MAX_OPEN_WRITES)
        {
            self.policy.finish_secret_file(path, None);
            return;
        }
        let Some(file) = slot.open() else {
            self.policy.finish_secret_file(path, None);
            // A FIFO, or a file with no permission to read, could never be checked.
            if is_provisional {
                slot.put(old.as_ref()).log_error("put a file back");
                self.reporter
                    .warn(format!("took back a change to {}: it cannot be read", path.display()));
            }
            return;
        };
        let is_followed = |write: &Write| {
            write.path == path
                && write.is_provisional >= is_provisional
                && write.slot.holds(&write.file)
        };
        if files.open.iter().any(is_followed) {
            return;
        }
        let mut write = Write {
            path: path.to_owned(),
            is_exposed: Write::has_other_names(action, &file),
            slot,
            file,
            old,
            is_provisional,
            is_hidden: false,
            kept_as: None,
            pid: call.pid(),
            program: call.program_path().to_owned(),
            opened_at: Instant::now(),
            looked_at: Instant::now(),
        };
        if is_provisional {
            self.policy.mark_unchecked(path);
            if self.policy.may_hide_unchecked(path) {
                write.hide(&self.policy).log_error("hide an unchecked file");
            }
        }
        files.open.push(write);
        if !self.is_busy.swap(true, Ordering::SeqCst) {
            rustix::io::write(&self.wake, &1u64.to_ne_bytes()).log_error("wake the content guard");
        }
    }

    /// Puts back a guarded file that the run removed in order to make the change that was refused.
    pub fn refused(&self, action: &Action<'_>, call: &Call<'_>) {
        let path = match action {
            Action::Write { path, .. }
            | Action::Rename { to: path, .. }
            | Action::Link { to: path, .. } => *path,
            _ => return,
        };
        let Some(old) = self.files.lock().removed.remove(path) else { return };
        if let Ok(slot) = Slot::pin(&call.as_seen(path))
            && slot.is_vacant()
        {
            slot.put(Some(&old)).log_error("put a removed file back");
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
