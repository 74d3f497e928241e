//! The run reads the agent's files as masked copies, and writes them through drafts.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reins_model::Role;
use reins_secrets::MARKER;
use reins_supervisor::Pinned;
use reins_sys::file::fd_path;
use rustix::fs::OFlags;

use super::keeper::{AgentLogin, Draft};
use super::store;
use crate::support::{Shutdown, Watcher, describe, memory_file, reopen};

/// `close` is not trapped, so drafts are looked at this often.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How long the end of a run waits for the answer to a refresh.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(15);

fn content_of(file: &impl AsFd) -> io::Result<Vec<u8>> {
    store::read(&fd_path(file))
}

fn has_placeholder(content: &[u8]) -> bool {
    content.windows(MARKER.len()).any(|bytes| bytes == MARKER.as_bytes())
}

impl AgentLogin {
    /// What a reader gets in the place of `file`. `None` if that is the file itself.
    pub fn masked_copy(&self, file: &Pinned, reader: Role) -> io::Result<Option<OwnedFd>> {
        let reads_real = reader == Role::Agent && !self.is_active();
        if !self.covers(&file.path) || !file.metadata().is_file() || reads_real {
            return Ok(None);
        }
        self.save_closed_drafts();
        let real = content_of(&file.file)?;
        let copy = self.hide(&file.path, &real).unwrap_or_else(|why| {
            let path = describe::path(&self.run.policy, &file.path);
            self.run.reporter.warn_at_end(format!("{path} was not masked: {why}"));
            real.clone()
        });
        // A reader that is given the real file may write to it too.
        if copy == real && !self.vault.lock().has_unsaved_login() {
            return Ok(None);
        }
        Ok(Some(memory_file(&copy, &file.file)?.into()))
    }

    /// Whether what is written to `path` may hold placeholders.
    pub fn needs_draft(&self, path: &Path) -> bool {
        self.covers(path) && !self.vault.lock().tokens().is_empty()
    }

    pub fn open_draft(&self, path: &Path, real: File, flags: OFlags) -> io::Result<OwnedFd> {
        self.save_closed_drafts();
        let mut drafts = self.drafts.lock();
        if let Some(draft) = drafts.iter().find(|draft| draft.path == path) {
            return reopen(&draft.open.file, flags);
        }
        let content = content_of(&real)?;
        let initial = self.hide(path, &content).unwrap_or(content);
        let file = memory_file(&initial, &real)?;
        // A file may be created read-only, and written all the same.
        file.set_permissions(PermissionsExt::from_mode(real.metadata()?.mode() & 0o777 | 0o600))?;
        let writer = reopen(&file, flags)?;
        drafts.push(Draft {
            path: path.to_owned(),
            open: self.run.open_files.follow(file)?,
            real,
            initial,
        });
        self.has_work.raise();
        Ok(writer)
    }

    /// Returns whether any draft is still open.
    fn save_closed_drafts(&self) -> bool {
        let mut drafts = self.drafts.lock();
        for draft in drafts.extract_if(.., |draft| !draft.open.is_open()) {
            self.save_draft(&draft);
        }
        !drafts.is_empty()
    }

    fn save_draft(&self, draft: &Draft) {
        let save = || {
            // An agent may make its login private through the descriptor.
            let mode = draft.real.metadata()?.mode() & (draft.open.file.metadata()?.mode() | 0o700);
            draft.real.set_permissions(PermissionsExt::from_mode(mode & 0o777))?;
            let edit = content_of(&draft.open.file)?;
            // An agent that is killed after it has emptied the file has not logged out.
            if edit == draft.initial || edit.is_empty() && has_placeholder(&draft.initial) {
                return Ok(());
            }
            self.save(&draft.path, &edit, &draft.real)
        };
        if let Err(error) = save() {
            self.warn_unsaved(&draft.path, &error);
        }
    }

    /// Called before a rename. A file that is to become one of the agent's gets its real values
    /// first, so that the rename stays atomic. Both names are masked from then on.
    pub fn before_move(&self, moved: &Pinned, to: &Path) -> io::Result<()> {
        if !moved.metadata().is_file() {
            return Ok(());
        }
        if self.covers(&moved.path) || self.covers(to) {
            self.save_closed_drafts();
        }
        if self.covers(&moved.path) && !self.covers(to) {
            self.files.write().push(to.to_owned());
        }
        if !self.needs_draft(to) {
            return Ok(());
        }
        let edit = content_of(&moved.file)?;
        if !has_placeholder(&edit) {
            return Ok(());
        }
        // Under another name, it could be read unmasked.
        if moved.metadata().nlink() > 1 {
            return Err(io::Error::other("the new file has a second link"));
        }
        self.files.write().push(moved.path.clone());
        self.save(to, &edit, &File::options().write(true).open(fd_path(&moved.file))?)
    }

    /// Called after a rename, whose old name need no longer be masked.
    pub fn after_move(&self, from: &Path) {
        let own = self.run.policy.token_files();
        if self.covers(from) && !own.iter().any(|file| file == from) {
            self.files.write().retain(|file| file != from);
        }
    }

    /// Saves what is left, once the run's processes are gone.
    pub fn finish(&self) {
        let started = Instant::now();
        while Arc::strong_count(&self.refreshes) > 1 && started.elapsed() < REFRESH_TIMEOUT {
            std::thread::sleep(POLL_INTERVAL);
        }
        for draft in self.drafts.lock().drain(..) {
            self.save_draft(&draft);
        }
        if self.vault.lock().has_unsaved_login() {
            let name = self.run.policy.profile.name;
            self.run.reporter.warn_at_end(format!(
                "{name} did not save its new login in a file that reins knows; log in once outside reins"
            ));
        }
    }
}

impl Watcher for AgentLogin {
    const NAME: &'static str = "login";

    fn run(&self, shutdown: &Shutdown) {
        shutdown.poll_after(&self.has_work, || self.save_closed_drafts().then_some(POLL_INTERVAL));
    }
}
