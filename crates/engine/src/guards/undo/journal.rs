//! Saves what an action would destroy, so that it can be undone.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::MutexGuard;
use reins_history::{Hold, Mutation, Prepared, Recorder, Subject};
use reins_model::{Action, Change, Record, Verdict};
use reins_secrets::Meant;
use reins_supervisor::{Affected, Call, Pinned, STALE};
use reins_sys::file::{fd_path, overwrite};
use rustix::io::{Errno, Result};

use super::version::WRITE_JOURNAL;
use super::versions::Versions;
use crate::decide::{Concern, Refused, RunContext};
use crate::support::{OrWarn, describe};

pub struct Journal {
    pub run: Arc<RunContext>,
    pub recorder: Arc<Recorder>,
    pub versions: Arc<Versions>,
}

/// A change whose old state has been copied aside.
pub struct SavedChange<'a> {
    journal: &'a Journal,
    prepared: Prepared,
    /// Keeps undos off until the change is made.
    hold: Option<(Hold, MutexGuard<'a, ()>)>,
    entries: usize,
}

impl SavedChange<'_> {
    /// If something could not be saved, a person must agree to the loss.
    pub fn concern(&self) -> Option<Concern> {
        let (path, why) = self.prepared.unsaved.as_ref()?;
        let path = describe::path(&self.journal.run.policy, path);
        Some(Concern {
            source: "history",
            why: format!("{path} cannot be saved for undo: {why}"),
            topic: Some("changes that cannot be undone".into()),
        })
    }

    /// Waits for any undo of this run. If one has changed files, the call must start again.
    pub fn lock_journal(&mut self, call: &Call<'_>) -> Result<()> {
        let commit = self.journal.versions.log.commit_lock.lock();
        let hold = self.journal.recorder.hold(&self.prepared);
        self.hold = Some((hold.map_err(|error| self.refuse(error, call))?.ok_or(STALE)?, commit));
        Ok(())
    }

    /// Journals the change, just before its effect. `seq` is its record.
    pub fn commit(&mut self, seq: u64, call: &Call<'_>) -> Result<()> {
        let entries = self.journal.recorder.commit(seq, std::mem::take(&mut self.prepared));
        self.entries = entries.map_err(|error| self.refuse(error, call))?;
        Ok(())
    }

    fn refuse(&self, error: io::Error, call: &Call<'_>) -> Refused {
        self.journal.run.decider.unrecorded("the journal for undo", error, call)
    }

    /// Journals the outcome. Returns whether the journal has any entry for the change.
    pub fn finish(
        self,
        action: &Action<'_>,
        affected: Affected<'_>,
        failure: Option<Errno>,
    ) -> bool {
        let Journal { run, recorder, .. } = self.journal;
        if self.entries == 0 {
            return false;
        }
        if failure.is_some() {
            recorder.cancel(self.entries).or_warn(&run.reporter, WRITE_JOURNAL);
        } else if let Some((path, source)) = self.journal.linked_in_bulk(action, affected) {
            recorder.linked(path, source.metadata()).or_warn(&run.reporter, WRITE_JOURNAL);
        } else if let Some(path) = self.journal.placed_by(action) {
            recorder.placed(path).or_warn(&run.reporter, WRITE_JOURNAL);
        }
        true
    }
}

impl Journal {
    /// Returns `None` for an action that undo has no interest in.
    pub fn save(
        &self,
        action: &Action<'_>,
        affected: Affected<'_>,
        call: &Call<'_>,
    ) -> Option<SavedChange<'_>> {
        let is_open = matches!(action, Action::Write { change: Change::Content, .. });
        if is_open
            || matches!(action, Action::Delete { .. } | Action::Rename { .. } | Action::Link { .. })
        {
            for file in affected.files() {
                self.versions.before_change(file.metadata(), is_open);
            }
        }
        if let Action::Rename { from, to, is_directory: true, exchange } = *action {
            self.versions.before_moving_folder(from);
            if exchange {
                self.versions.before_moving_folder(to);
            }
        }
        // An undo that brought back a token which has been used up would log the user out.
        let changed = match *action {
            Action::Write { path, .. } | Action::Rename { to: path, .. } => Some(path),
            _ => None,
        };
        if changed.is_some_and(|path| self.run.policy.holds_login(path)) {
            return None;
        }
        let mutations = self.mutations(action, affected);
        if mutations.is_empty() {
            return None;
        }
        for file in affected.files().iter().filter(|file| file.metadata().is_file()) {
            self.keep_out_of_diffs(&file.path, call);
        }
        let prepared = self.recorder.prepare(&mutations);
        Some(SavedChange { journal: self, prepared, hold: None, entries: 0 })
    }

    /// Has diffs mask a file that holds secrets, even if the run never had a masked copy of it.
    fn keep_out_of_diffs(&self, path: &Path, call: &Call<'_>) {
        let RunContext { policy, judge, .. } = &*self.run;
        if policy.is_agents_settings(path) {
            self.run.note_masked(path, Meant::ForSettings);
        } else if policy.is_secret_file(path, call)
            && judge.judge(&Action::Read { path }, call).verdict != Verdict::Allow
        {
            self.run.note_masked(path, policy.meant(path));
        }
    }

    /// Changes a file on the run's behalf, once its processes are gone.
    pub fn rewrite(&self, path: &Path, file: &File, content: &[u8]) -> io::Result<()> {
        let metadata = file.metadata()?;
        let subject = Subject { file, metadata: &metadata, path };
        let prepared = self.recorder.prepare(&[Mutation::Content(subject)]);
        let mut record = Record::note("write", describe::path(&self.run.policy, path));
        let _hold = self.recorder.hold(&prepared)?;
        self.recorder.commit(self.run.log.append(&mut record)?, prepared)?;
        let opening = self.recorder.opened(path, &metadata);
        overwrite(&File::options().write(true).open(fd_path(file))?, content)?;
        if let Some(opening) = opening {
            self.recorder.closed(&opening, file)?;
        }
        Ok(())
    }

    /// The new name and the file, if an installer links it from a cache. Hashing each such file
    /// would make that as slow as copying.
    fn linked_in_bulk<'a>(
        &self,
        action: &Action<'a>,
        affected: Affected<'a>,
    ) -> Option<(&'a Path, &'a Pinned)> {
        let Action::Link { from, to } = *action else { return None };
        let source = affected.changed().filter(|source| source.metadata().is_file())?;
        let is_from_cache = !self.run.locations.is_journalled(from);
        (is_from_cache && self.versions.count_new_file()).then_some((to, source))
    }

    /// What an action puts in place without opening it. [`Versions`] follows the rest.
    fn placed_by<'a>(&self, action: &Action<'a>) -> Option<&'a Path> {
        let is_journalled = |path| self.run.locations.is_journalled(path);
        match *action {
            Action::Write { path, change: Change::CreateSymlink { .. } } => Some(path),
            Action::Link { to, .. } if is_journalled(to) => Some(to),
            Action::Rename { from, to, .. } if !is_journalled(from) => Some(to),
            _ => None,
        }
    }

    /// What history must know about an action.
    fn mutations<'a>(&self, action: &Action<'a>, affected: Affected<'a>) -> Vec<Mutation<'a>> {
        // An agent makes and removes its own folders freely, but moving one moves its work.
        let moves_folder = matches!(action, Action::Rename { is_directory: true, .. });
        let is_tracked = |path: &Path| {
            self.run.locations.is_journalled(path)
                || moves_folder && self.run.policy.holds_agent_work(path)
        };
        let tracked = |pinned: Option<&'a Pinned>| {
            let pinned = pinned.filter(|pinned| is_tracked(&pinned.path))?;
            Some(Subject { file: &pinned.file, metadata: pinned.metadata(), path: &pinned.path })
        };
        let subject = tracked(affected.changed());
        let mut mutations = Vec::new();
        match *action {
            Action::Write { change: Change::Content, .. } => {
                mutations.extend(subject.map(Mutation::Content));
            }
            Action::Write { change: Change::Access | Change::Attributes, .. } => {
                mutations.extend(subject.map(Mutation::Metadata));
            }
            Action::Write { path, .. } if is_tracked(path) => {
                mutations.push(Mutation::Create(path));
            }
            Action::Delete { .. } => mutations.extend(subject.map(Mutation::Delete)),
            Action::Link { to, .. } if is_tracked(to) => mutations.push(Mutation::Create(to)),
            // Through its new name, the file could be changed unseen.
            Action::Link { .. } => mutations.extend(subject.map(Mutation::Content)),
            Action::Rename { from, to, exchange, .. } => {
                let replaced = tracked(affected.replaced());
                if is_tracked(from) && is_tracked(to) && exchange {
                    mutations.extend(subject.map(|moved| Mutation::Exchange(moved, to)));
                } else if is_tracked(from) && is_tracked(to) {
                    mutations.extend(replaced.map(Mutation::Delete));
                    mutations.extend(subject.map(|moved| Mutation::Rename(moved, to)));
                } else if is_tracked(from) {
                    mutations.extend(subject.map(Mutation::Export));
                    if exchange {
                        mutations.push(Mutation::Import(from));
                    }
                } else if is_tracked(to) {
                    let removal = if exchange { Mutation::Export } else { Mutation::Delete };
                    mutations.extend(replaced.map(removal));
                    mutations.push(Mutation::Import(to));
                }
            }
            _ => {}
        }
        mutations
    }
}
