//! A copy that the run makes of a masked file has only placeholders, though it passes for a backup.
//! So the last file that holds a secret must not be lost while such a copy exists.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering;

use reins_git::is_inside_git_folder;
use reins_model::{Action, Change, Evidence};
use reins_secrets::{MAX_FILE_BYTES, Mask};
use reins_supervisor::Call;
use reins_supervisor::evidence::Files;
use reins_sys::file::open_regular;

use super::files::{MaskedFile, MaskedFiles, content_of};
use crate::decide::{Concern, new_mask};
use crate::guards::observer::{Observer, Performed};
use crate::guards::undo::Journal;
use crate::support::{describe, secret_files};

const MAX_WRITTEN: usize = 2000;
/// How far the workspace is searched for the copies of earlier runs.
const MAX_SEARCHED_NAMES: usize = 20_000;

impl MaskedFiles {
    pub(super) fn note_written(&self, path: &Path) {
        // A transcript shows placeholders, but nobody takes it for a copy.
        let is_agents = self.run.policy.agent_state().iter().any(|state| path.starts_with(state));
        let mut written = self.written.lock();
        if !is_agents
            && !is_inside_git_folder(path)
            && written.front().is_none_or(|last| last != path)
        {
            written.truncate(MAX_WRITTEN);
            written.push_front(path.to_owned());
        }
    }

    /// Removing a file asks, if that would leave a placeholder as all there is of a secret.
    pub fn concern(&self, action: &Action<'_>, call: &Call<'_>) -> Option<Concern> {
        let Action::Delete { path, is_directory: false } = *action else { return None };
        let mask = self.files.lock().get(path)?.mask.clone();
        let policy = &*self.run.policy;
        let name = path.file_name()?.to_string_lossy();
        let is_named_alike = |other: &Path| {
            other.file_name().is_some_and(|other| other.to_string_lossy().contains(&*name))
        };
        let mut others =
            secret_files::find_in_workspace(policy, MAX_SEARCHED_NAMES, is_named_alike).files;
        others.extend(self.files.lock().keys().cloned());
        others.retain(|other| other != path);
        let real_files =
            Vec::from_iter(others.iter().filter_map(|other| call.content(other, MAX_FILE_BYTES)));
        others.extend(self.written.lock().iter().filter(|other| *other != path).cloned());
        let own = [call.content(path, MAX_FILE_BYTES)?];
        let copy = others.iter().find(|other| {
            let content = call.content(other, MAX_FILE_BYTES).unwrap_or_default();
            mask.has_orphans(&content, &real_files) && !mask.has_orphans(&content, &own)
        })?;
        let copy = describe::path(policy, copy);
        Some(Concern {
            source: "mask",
            why: format!(
                "it is the last file with these secrets: {copy} has only placeholders. \
                 `mv` takes the real ones along"
            ),
            topic: Some(format!("the last secrets in {}", path.display())),
        })
    }

    /// Once the run's processes are gone, puts real secrets into each copy that has taken their
    /// file's place: the file no longer has them, or it is the copy's backup.
    pub fn complete_copies(&self, journal: &Journal) {
        let files = self.files.lock();
        let read = |path: &Path| Files.content(path, MAX_FILE_BYTES).unwrap_or_default();
        let real_files = Vec::from_iter(files.keys().map(|path| read(path)));
        let written = BTreeSet::from_iter(self.written.lock().iter().cloned());
        for (path, MaskedFile { mask, .. }) in files.iter() {
            let has_lost_secrets = !mask.is_held_by(&real_files);
            for copy in written.iter().filter(|copy| *copy != path) {
                let is_restored_backup =
                    path.as_os_str().as_bytes().starts_with(copy.as_os_str().as_bytes());
                let holders = if is_restored_backup { &[][..] } else { &real_files };
                if (has_lost_secrets || is_restored_backup)
                    && mask.has_orphans(&read(copy), holders)
                {
                    self.complete(journal, path, mask.clone(), copy);
                }
            }
        }
    }

    fn complete(&self, journal: &Journal, original: &Path, mask: Mask, copy: &Path) {
        let policy = &*self.run.policy;
        let [original_name, name] = [original, copy].map(|path| describe::path(policy, path));
        self.run.reporter.warn_at_end(match self.fill_in(journal, mask, copy) {
            Ok(()) => {
                format!("{name} was a masked copy of {original_name}, and now has its real secrets")
            }
            Err(error) => format!(
                "{name} has only placeholders for the secrets of {original_name} ({error}); \
                 `reins undo {original_name}` brings back any that the run removed"
            ),
        });
    }

    fn fill_in(&self, journal: &Journal, mut mask: Mask, copy: &Path) -> io::Result<()> {
        let policy = &*self.run.policy;
        let file = open_regular(copy)?;
        let restored = self.restore(&mut mask, &content_of(&file)?)?;
        let detector = &|text: &str| policy.secret_spans(text);
        let stays_masked = policy.would_guard(copy, &restored, &Files)
            && new_mask(policy, copy, &self.environment).covers(&mask, &restored, detector);
        let has_one_name = file.metadata()?.nlink() == 1 && copy.canonicalize()? == copy;
        if !stays_masked || !has_one_name || !self.run.locations.is_journalled(copy) {
            return Err(io::Error::other("they would not stay masked there"));
        }
        self.run.note_masked(copy, policy.meant(copy));
        journal.rewrite(copy, &file, &restored)
    }
}

impl Observer for MaskedFiles {
    fn performed(&self, &Performed { action, .. }: &Performed<'_>) {
        self.follow_rename(action);
        if let Action::Write { path, change: Change::Create | Change::Content }
        | Action::Rename { to: path, is_directory: false, .. } = *action
            && self.has_masked.load(Ordering::Relaxed)
        {
            self.note_written(path);
        }
    }
}
