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

mod slot;
mod write;

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use reins_policy::{Action, Change, Judgement, MAX_CHECKED_BYTES, Policy, Zone};
use reins_supervisor::{Call, Tree, evidence};
use reins_sys::LogError;
use rustix::event::{EventfdFlags, eventfd};

use self::slot::{Slot, Version};
use self::write::{ContentRequest, Write};
use super::{Shutdown, Watcher, in_background};
use crate::decide::{Background, Concern, Decider, Request};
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
            None => slot.open().and_then(|file| Version::of(&file)),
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

    /// Looks at the chosen writes, and finishes those whose files are closed.
    fn check(&self, files: &mut Files, is_chosen: impl Fn(&Write) -> bool) {
        let closed: Vec<_> = files
            .open
            .extract_if(.., |write| is_chosen(write) && !self.stays_open(write))
            .collect();
        for write in closed {
            let path = write.path.clone();
            self.judge_closed(files, write);
            self.finish(files, &path);
        }
    }

    /// While a file is open, content that would not pass is kept out of sight.
    fn stays_open(&self, write: &mut Write) -> bool {
        if !write.is_open() {
            return false;
        }
        if write.is_provisional
            && !write.is_hidden
            && write.looked_at.elapsed() > OPEN_FILE_INTERVAL
        {
            write.looked_at = Instant::now();
            let new = Version::of(&write.file);
            let is_empty = new.as_ref().is_some_and(|new| new.content.is_empty());
            let request = ContentRequest { policy: &self.policy, write, new: new.as_ref() };
            if !is_empty && !write.is_superseded() && !request.is_allowed() {
                write.hide(&self.policy).log_error("hide an unchecked file");
            }
        }
        true
    }

    fn judge_closed(&self, files: &mut Files, mut write: Write) {
        let new = Version::of(&write.file);
        self.policy.finish_secret_file(&write.path, new.as_ref().map(|new| &new.content[..]));
        if !write.is_provisional || write.is_superseded() {
            return;
        }
        if (ContentRequest { policy: &self.policy, write: &write, new: new.as_ref() }).is_allowed()
        {
            self.accept(&write, new.as_ref());
            return;
        }
        if let Err(error) = write.take_back(&self.policy) {
            self.reporter.warn(format!(
                "look at {}, which acts after the run and could not be put back: {error}",
                write.path.display()
            ));
            return;
        }
        files.unanswered.push((write.path.clone(), write.pid));
        files.taken_back.push(TakenBack { write, new });
    }

    fn accept(&self, write: &Write, new: Option<&Version>) {
        if let Err(error) = write.accept(new, &self.policy) {
            self.reporter.warn(format!("a change to {} was lost: {error}", write.path.display()));
        }
    }

    fn finish(&self, files: &Files, path: &Path) {
        if !files.open.iter().any(|write| write.path == path && write.is_provisional) {
            self.policy.mark_checked(path);
        }
    }

    /// Makes the change again if a person agrees.
    fn ask(&self, TakenBack { write, new }: TakenBack, shutdown: &Shutdown) {
        let request = ContentRequest { policy: &self.policy, write: &write, new: new.as_ref() };
        let why = request.judge().why().to_owned();
        let is_approved = self.decider.permit(request, &Background(shutdown)).is_ok();
        let mut files = self.files.lock();
        if is_approved {
            self.accept(&write, new.as_ref());
        } else {
            let kept = write.kept_as.as_ref().map(|name| {
                format!("; it is kept as {}", write.path.with_file_name(name).display())
            });
            self.reporter.warn(format!(
                "took back a change to {}: {why}{}",
                write.path.display(),
                kept.unwrap_or_default()
            ));
        }
        if let Some(index) =
            files.unanswered.iter().position(|(path, pid)| *path == write.path && *pid == write.pid)
        {
            files.unanswered.remove(index);
        }
    }

    /// Sleeps until there may be work. Returns false when the shutdown begins.
    fn wait(&self, shutdown: &Shutdown) -> bool {
        if !self.is_busy.load(Ordering::SeqCst) && shutdown.wait_for(self.wake.as_fd()) {
            rustix::io::read(&self.wake, &mut [0; 8]).log_error("read the content guard's event");
        }
        shutdown.sleep(POLL_INTERVAL)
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

impl Watcher for ContentGuard {
    const NAME: &'static str = "content";

    fn run(&self, shutdown: &Shutdown) {
        std::thread::scope(|scope| {
            while self.wait(shutdown) {
                let mut files = self.files.lock();
                self.check(&mut files, |_| true);
                self.is_busy.store(
                    !files.open.is_empty() || !files.unanswered.is_empty(),
                    Ordering::SeqCst,
                );
                for change in files.taken_back.drain(..) {
                    in_background(scope, || self.ask(change, shutdown));
                }
            }
        });
        // What is still open now is open outside the run.
        let mut files = self.files.lock();
        for write in std::mem::take(&mut files.open) {
            self.judge_closed(&mut files, write);
        }
        let changes = std::mem::take(&mut files.taken_back);
        drop(files);
        for change in changes {
            self.ask(change, shutdown);
        }
    }
}
