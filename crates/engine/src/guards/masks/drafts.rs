//! What the run writes to a masked file goes to a draft, which is saved once it is closed.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;

use reins_model::Record;
use reins_supervisor::Call;
use reins_sys::file::overwrite;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::files::{Draft, MaskedFile, MaskedFiles, content_of, errno};
use crate::support::{Shutdown, Watcher, describe, edited_meanwhile, memory_file, merge, reopen};

/// `close` is not trapped, so drafts are looked at this often.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

impl MaskedFiles {
    pub(super) fn draft_of(&self, path: &Path, real: File, flags: OFlags) -> io::Result<OwnedFd> {
        let mut files = self.files.lock();
        let inode = real.metadata()?.ino();
        let is_of_this_file =
            |draft: &&Draft| draft.real.metadata().is_ok_and(|old| old.ino() == inode);
        let open = files.get(path).and_then(|file| file.draft.as_ref()).filter(is_of_this_file);
        if let Some(draft) = open {
            return reopen(&draft.open.file, flags);
        }
        let base = content_of(&real)?;
        let (mask, initial) = match self.prepare(&files, path, &base) {
            Ok(copy) => (copy.mask, copy.content),
            // A file that has no copy can still be replaced whole.
            Err(_) if flags.contains(OFlags::TRUNC) && files.contains_key(path) => {
                (files[path].mask.clone(), b"\0".to_vec())
            }
            Err(error) => return Err(io::Error::other(error)),
        };
        let file = memory_file(&initial, &real)?;
        // A file may be created read-only, and written all the same.
        rustix::fs::fchmod(&file, Mode::from_raw_mode(real.metadata()?.mode() & 0o777 | 0o600))?;
        let writer = reopen(&file, flags)?;
        let open = self.run.open_files.follow(file)?;
        self.activate(&mut files, path, mask).draft = Some(Draft { open, real, initial, base });
        self.watch_drafts();
        Ok(writer)
    }

    /// To be called with the files locked.
    pub(super) fn watch_drafts(&self) {
        if !self.has_drafts.swap(true, Ordering::SeqCst) {
            self.has_work.raise();
        }
    }

    pub(super) fn save_closed_drafts(&self, call: Option<&Call<'_>>) {
        for (path, file) in self.files.lock().iter_mut() {
            if let Some(draft) = file.draft.take_if(|draft| !draft.open.is_open()) {
                self.save_or_report(path, file, &draft, call);
            }
        }
    }

    /// Saves what is left, once the run's processes are gone.
    pub fn finish(&self) {
        for (path, file) in self.files.lock().iter_mut() {
            if let Some(draft) = file.draft.take() {
                self.save_or_report(path, file, &draft, None);
            }
        }
    }

    fn save_or_report(
        &self,
        path: &Path,
        file: &mut MaskedFile,
        draft: &Draft,
        call: Option<&Call<'_>>,
    ) {
        let Err(error) = self.save(file, draft) else { return };
        let line = self.note_failure(path, &error);
        if !call
            .is_some_and(|call| call.tell(&format!("reins: {}", reins_model::text::shown(&line))))
        {
            self.run.reporter.warn(line);
        }
    }

    fn save(&self, file: &mut MaskedFile, draft: &Draft) -> io::Result<()> {
        let edited = content_of(&draft.open.file)?;
        if edited == draft.initial {
            return Ok(());
        }
        let restored = self.restore(&mut file.mask, &edited)?;
        let current = content_of(&draft.real)?;
        let is_cut_short = current.len() > reins_secrets::MAX_FILE_BYTES && current != draft.base;
        if is_cut_short || draft.real.metadata()?.nlink() == 0 {
            return Err(edited_meanwhile());
        }
        self.versions.before_change(&draft.real.metadata()?, false);
        // In place, so that its links, owner and attributes stay.
        overwrite(&draft.real, &merge(&draft.base, &restored, &current)?)
    }

    pub(super) fn restore(
        &self,
        mask: &mut reins_secrets::Mask,
        edited: &[u8],
    ) -> io::Result<Vec<u8>> {
        if edited.len() > reins_secrets::MAX_FILE_BYTES {
            return Err(io::Error::other(reins_secrets::Error::TooLarge));
        }
        mask.restore(edited, &|text| self.run.policy.secret_spans(text)).map_err(io::Error::other)
    }

    /// Records an edit that was not saved, and returns the line that says so.
    fn note_failure(&self, path: &Path, error: &io::Error) -> String {
        let path = describe::path(&self.run.policy, path);
        let error = self.run.policy.redact(&error.to_string()).into_owned();
        let line = format!("the edit of the masked file {path} was not saved: {error}");
        self.run.decider.note(&mut Record {
            error: Some(error),
            masked: true,
            ..Record::note("failed", path)
        });
        line
    }

    /// Says why a call on a masked file fails, and returns its errno.
    pub(super) fn failed(&self, path: &Path, error: &io::Error, call: &Call<'_>) -> Errno {
        let line = self.note_failure(path, error);
        self.run.reporter.explain_failure(call, line);
        errno(error)
    }
}

impl Watcher for MaskedFiles {
    const NAME: &'static str = "drafts";

    fn run(&self, shutdown: &Shutdown) {
        shutdown.poll_after(&self.has_work, || {
            self.save_closed_drafts(None);
            let files = self.files.lock();
            let has_drafts = files.values().any(|file| file.draft.is_some());
            self.has_drafts.store(has_drafts, Ordering::SeqCst);
            has_drafts.then_some(POLL_INTERVAL)
        });
    }
}
