//! Judges the guarded files that have been closed, and asks about those that do not pass.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Instant;

use reins_sys::LogError;

use super::slot::Version;
use super::write::{ContentRequest, Write};
use super::{ContentGuard, Files, OPEN_FILE_INTERVAL, POLL_INTERVAL, TakenBack};
use crate::decide::{Background, Request};
use crate::watchers::{Shutdown, Watcher, in_background};

impl ContentGuard {
    /// Looks at the chosen writes, and finishes those whose files are closed.
    pub(super) fn check(&self, files: &mut Files, is_chosen: impl Fn(&Write) -> bool) {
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
        let mut new = Version::of(&write.file);
        self.policy.finish_secret_file(&write.path, new.as_ref().map(|new| &new.content[..]));
        if !write.is_provisional || write.is_superseded() {
            return;
        }
        if !self.rebase(files, &mut write, &mut new) {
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

    /// Merges in what was written meanwhile. Returns false, and says so, if the change is lost.
    fn rebase(&self, files: &mut Files, write: &mut Write, new: &mut Option<Version>) -> bool {
        // What another write of the run has put there is not judged yet, and must not be merged.
        let is_unchecked = |other: &&mut Write| {
            write.is_hidden
                && other.path == write.path
                && other.is_provisional
                && !other.is_superseded()
        };
        let hidden = files
            .open
            .iter_mut()
            .filter(is_unchecked)
            .try_for_each(|other| other.hide(&self.policy));
        let Err(error) = hidden.and_then(|()| write.rebase(new)) else { return true };
        self.reporter.warn(format!("a change to {} was lost: {error}", write.path.display()));
        false
    }

    fn accept(&self, write: &Write, new: Option<&Version>) {
        if let Err(error) = write.accept(new, &self.policy) {
            self.reporter.warn(format!("a change to {} was lost: {error}", write.path.display()));
        }
    }

    pub(super) fn finish(&self, files: &Files, path: &Path) {
        if !files.open.iter().any(|write| write.path == path && write.is_provisional) {
            self.policy.mark_checked(path);
        }
    }

    /// Makes the change again if a person agrees.
    fn ask(&self, TakenBack { mut write, mut new }: TakenBack, shutdown: &Shutdown) {
        let request = ContentRequest { policy: &self.policy, write: &write, new: new.as_ref() };
        let why = request.judge().why().to_owned();
        let is_approved = self.decider.permit(request, &Background(shutdown)).is_ok();
        let mut files = self.files.lock();
        if is_approved {
            if self.rebase(&mut files, &mut write, &mut new) {
                self.accept(&write, new.as_ref());
            }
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
