//! Judges the guarded files that have been closed, and asks about those that do not pass.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::pinned_name::Snapshot;
use super::write::{ContentRequest, GuardedWrite};
use crate::decide::{Request, RunContext};
use crate::support::{Event, OrWarn, Shutdown, Watcher, in_background};

pub const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How often a file that stays open is looked at.
pub const OPEN_FILE_INTERVAL: Duration = Duration::from_millis(200);

pub struct ContentGuard {
    pub(super) run: Arc<RunContext>,
    pub(super) state: Mutex<State>,
    /// Whether `state` has a write or a question. Every trapped call reads this.
    pub(super) is_busy: AtomicBool,
    /// Raised when it becomes busy.
    pub(super) has_work: Event,
}

#[derive(Default)]
pub struct State {
    pub(super) open: Vec<GuardedWrite>,
    /// The changes that the watcher has yet to ask about.
    pub(super) taken_back: Vec<TakenBack>,
    /// The file and the writer of each change that waits for an answer.
    pub(super) unanswered: Vec<(PathBuf, i32)>,
    /// The last content of the guarded files that the run has removed.
    pub(super) removed: HashMap<PathBuf, Snapshot>,
}

pub struct TakenBack {
    pub(super) write: GuardedWrite,
    pub(super) new: Option<Snapshot>,
}

impl ContentGuard {
    /// Looks at the chosen writes, and finishes those whose files are closed.
    pub(super) fn check(&self, state: &mut State, is_chosen: impl Fn(&GuardedWrite) -> bool) {
        let closed: Vec<_> = state
            .open
            .extract_if(.., |write| is_chosen(write) && !self.stays_open(write))
            .collect();
        for write in closed {
            let path = write.path.clone();
            self.judge_closed(state, write);
            self.finish(state, &path);
        }
    }

    /// While a file is open, content that would not pass is kept out of sight.
    fn stays_open(&self, write: &mut GuardedWrite) -> bool {
        if !write.open.is_open() {
            return false;
        }
        if write.is_provisional
            && !write.is_hidden
            && write.looked_at.elapsed() > OPEN_FILE_INTERVAL
        {
            write.looked_at = Instant::now();
            let new = Snapshot::of(&write.open.file);
            let is_empty = new.as_ref().is_some_and(|new| new.content.is_empty());
            let request = ContentRequest { policy: &self.run.policy, write, new: new.as_ref() };
            if !is_empty && !write.is_superseded() && !request.is_allowed() {
                self.hide(write);
            }
        }
        true
    }

    pub(super) fn hide(&self, write: &mut GuardedWrite) {
        let attempt = format!("hide {} until its content is judged", write.path.display());
        write.hide(&self.run.policy).or_warn(&self.run.reporter, &attempt);
    }

    fn judge_closed(&self, state: &mut State, mut write: GuardedWrite) {
        let mut new = Snapshot::of(&write.open.file);
        self.run.policy.finish_secret_file(&write.path, new.as_ref().map(|new| &new.content[..]));
        if !write.is_provisional || write.is_superseded() {
            return;
        }
        if !self.rebase(state, &mut write, &mut new) {
            return;
        }
        if (ContentRequest { policy: &self.run.policy, write: &write, new: new.as_ref() })
            .is_allowed()
        {
            self.accept(&write, new.as_ref());
            return;
        }
        let attempt =
            format!("take back a change to {}, which acts after the run", write.path.display());
        if write.take_back(&self.run.policy).or_warn(&self.run.reporter, &attempt).is_none() {
            return;
        }
        state.unanswered.push((write.path.clone(), write.writer.pid));
        state.taken_back.push(TakenBack { write, new });
    }

    /// Merges in what was written meanwhile. Returns false, and says so, if the change is lost.
    fn rebase(
        &self,
        state: &mut State,
        write: &mut GuardedWrite,
        new: &mut Option<Snapshot>,
    ) -> bool {
        // What another write of the run has put there is not judged yet, and must not be merged.
        let is_unchecked = |other: &&mut GuardedWrite| {
            write.is_hidden
                && other.path == write.path
                && other.is_provisional
                && !other.is_superseded()
        };
        let hidden = state
            .open
            .iter_mut()
            .filter(is_unchecked)
            .try_for_each(|other| other.hide(&self.run.policy));
        let Err(error) = hidden.and_then(|()| write.rebase(new)) else { return true };
        self.run.reporter.warn(format!("a change to {} was lost: {error}", write.path.display()));
        false
    }

    fn accept(&self, write: &GuardedWrite, new: Option<&Snapshot>) {
        if let Err(error) = write.accept(new, &self.run.policy) {
            self.run
                .reporter
                .warn(format!("a change to {} was lost: {error}", write.path.display()));
        }
    }

    pub(super) fn finish(&self, state: &State, path: &Path) {
        if !state.open.iter().any(|write| write.path == path && write.is_provisional) {
            self.run.policy.mark_checked(path);
        }
    }

    /// Makes the change again if a person agrees.
    fn ask(&self, TakenBack { mut write, mut new }: TakenBack) {
        let request = ContentRequest { policy: &self.run.policy, write: &write, new: new.as_ref() };
        let why = request.judge().why().to_owned();
        let is_approved = self.run.decider.permit(request, &self.run.background()).is_ok();
        let mut state = self.state.lock();
        if is_approved {
            if self.rebase(&mut state, &mut write, &mut new) {
                self.accept(&write, new.as_ref());
            }
        } else {
            let kept = write.kept_as.as_ref().map(|name| {
                format!("; it is kept as {}", write.path.with_file_name(name).display())
            });
            self.run.reporter.warn(format!(
                "took back a change to {}: {why}{}",
                write.path.display(),
                kept.unwrap_or_default()
            ));
        }
        if let Some(index) = state
            .unanswered
            .iter()
            .position(|(path, pid)| *path == write.path && *pid == write.writer.pid)
        {
            state.unanswered.remove(index);
        }
    }
}

impl Watcher for ContentGuard {
    const NAME: &'static str = "content";

    fn run(&self, shutdown: &Shutdown) {
        std::thread::scope(|scope| {
            shutdown.poll_after(&self.has_work, || {
                let mut state = self.state.lock();
                self.check(&mut state, |_| true);
                for change in state.taken_back.drain(..) {
                    in_background(scope, &self.run.reporter, || self.ask(change));
                }
                let is_busy = !state.open.is_empty() || !state.unanswered.is_empty();
                self.is_busy.store(is_busy, Ordering::SeqCst);
                is_busy.then_some(POLL_INTERVAL)
            });
        });
        // What is still open now is open outside the run.
        let mut state = self.state.lock();
        for write in std::mem::take(&mut state.open) {
            self.judge_closed(&mut state, write);
        }
        let changes = std::mem::take(&mut state.taken_back);
        drop(state);
        for change in changes {
            self.ask(change);
        }
    }
}
