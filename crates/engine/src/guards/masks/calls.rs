//! Answers the supervisor's calls that concern masked files.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::Ordering;

use reins_model::{Action, Endpoint};
use reins_supervisor::{Call, Masks, Moved, Pinned};
use rustix::fs::OFlags;

use super::files::MaskedFiles;
use crate::decide::is_git_transport;

impl MaskedFiles {
    /// git runs its credential helper only after a 401, on a connection that must already be
    /// decrypted. So its stores are masked before it connects.
    pub fn before_connect(&self, to: Endpoint<'_>, call: &Call<'_>) {
        if matches!(to, Endpoint::Inet { .. }) && is_git_transport(&self.run.policy, call) {
            for store in self.run.policy.git_token_stores() {
                self.activate_if_secret(store, call);
            }
        }
    }

    /// Called before an action is judged, so that it finds every closed draft saved.
    pub fn before(&self, action: &Action<'_>, call: &Call<'_>) {
        if self.has_drafts.load(Ordering::SeqCst) {
            self.save_closed_drafts(Some(call));
        }
        // A backup with placeholders may be put in its place.
        if let Action::Delete { path, is_directory: false } = *action {
            self.activate_if_secret(path, call);
        }
    }
}

impl Masks for MaskedFiles {
    fn is_masked(&self, path: &Path, call: &Call<'_>) -> bool {
        self.login.needs_draft(path) || self.activate_if_secret(path, call)
    }

    fn open_draft(
        &self,
        path: &Path,
        real: OwnedFd,
        flags: OFlags,
        call: &Call<'_>,
    ) -> rustix::io::Result<OwnedFd> {
        self.save_closed_drafts(Some(call));
        let draft = if self.login.covers(path) && !self.files.lock().contains_key(path) {
            self.login.open_draft(path, real.into(), flags)
        } else {
            self.draft_of(path, real.into(), flags)
        };
        draft.map_err(|error| self.failed(path, &error, call))
    }

    fn checks_inode(&self, call: &Call<'_>) -> bool {
        // Debian has `vim.basic`, `vim.tiny` and more.
        call.program_path().file_stem().is_some_and(|name| name == "vim" || name == "vi")
    }

    fn content_after_move(
        &self,
        moved: &Pinned,
        to: &Path,
        call: &Call<'_>,
    ) -> rustix::io::Result<Option<Moved>> {
        let planned =
            self.login.before_move(moved, to).and_then(|()| self.plan_move(moved, to, call));
        planned.map_err(|error| self.failed(to, &error, call))
    }

    fn after_move(&self, moved: &Pinned, to: &Path, real: BorrowedFd<'_>) {
        self.finish_move(moved, to, real);
    }

    fn content_of_clone(&self, source: BorrowedFd<'_>) -> Option<Vec<u8>> {
        let stat = rustix::fs::fstat(source).ok()?;
        self.clones.lock().get(&(stat.st_dev, stat.st_ino)).cloned()
    }
}
