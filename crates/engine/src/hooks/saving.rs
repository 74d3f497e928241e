//! Saves what an action would destroy, so that it can be undone.

use std::io;
use std::path::Path;
use std::sync::Arc;

use reins_history::{Hold, Mutation, Prepared, Recorder, Subject};
use reins_model::{Action, Change};
use reins_policy::Policy;
use reins_supervisor::{Affected, Pinned};
use reins_sys::LogError;

use crate::decide::Concern;
use crate::describe;
use crate::locations::Locations;
use crate::watchers::Versions;

pub struct Saver {
    pub recorder: Arc<Recorder>,
    pub policy: Arc<Policy>,
    pub locations: Arc<Locations>,
    pub versions: Arc<Versions>,
}

impl Saver {
    /// Copies the old state aside. Returns `None` for an action that undo has no interest in.
    pub fn prepare(&self, action: &Action<'_>, affected: Affected<'_>) -> Option<Prepared> {
        if let (Action::Write { change: Change::Content, .. }, Some(file)) =
            (action, affected.changed())
        {
            self.versions.hash_before_overwrite(file.metadata());
        }
        let mutations = self.mutations(action, affected);
        if mutations.is_empty() { None } else { Some(self.recorder.prepare(&mutations)) }
    }

    /// If something could not be saved, a person must agree to the loss.
    pub fn concern(&self, prepared: &Prepared) -> Option<Concern> {
        let (path, why) = prepared.unsaved.as_ref()?;
        Some(Concern {
            source: "history",
            why: format!("{} cannot be saved for undo: {why}", describe::path(&self.policy, path)),
            topic: Some("changes that cannot be undone".into()),
        })
    }

    /// Waits for any undo of this run, and keeps others off while the change is made. `None` if
    /// an undo has changed files since the change was prepared.
    pub fn hold(&self, prepared: &Prepared) -> io::Result<Option<Hold>> {
        self.recorder.hold(prepared)
    }

    /// Journals a change just before its effect. Returns the number of entries.
    pub fn commit(&self, seq: u64, prepared: Prepared) -> io::Result<usize> {
        self.recorder.commit(seq, prepared)
    }

    /// Journals what a change has put in place without opening it. [`Versions`] follows the rest.
    pub fn note_result(&self, action: &Action<'_>) {
        let path = match *action {
            Action::Write { path, change: Change::CreateSymlink { .. } } => path,
            Action::Link { to, .. } if self.locations.is_journalled(to) => to,
            Action::Rename { from, to, is_directory: false, .. }
                if !self.locations.is_journalled(from) =>
            {
                to
            }
            _ => return,
        };
        self.recorder.placed(path).log_error("journal a new file");
    }

    /// Takes back the entries of a change that failed.
    pub fn cancel(&self, entries: usize) {
        if entries > 0 {
            self.recorder.cancel(entries).log_error("cancel a journal entry");
        }
    }

    /// What history must know about an action.
    fn mutations<'a>(&self, action: &Action<'a>, affected: Affected<'a>) -> Vec<Mutation<'a>> {
        // An agent makes and removes its own folders freely, but moving one moves its work.
        let moves_folder = matches!(action, Action::Rename { is_directory: true, .. });
        let is_tracked = |path: &Path| {
            self.locations.is_journalled(path) || moves_folder && self.policy.holds_agent_work(path)
        };
        let tracked = |pinned: Option<&'a Pinned>| {
            let pinned = pinned.filter(|pinned| is_tracked(&pinned.path))?;
            Some(Subject { file: &pinned.file, facts: pinned.metadata(), path: &pinned.path })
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
                    let fate = if exchange { Mutation::Export } else { Mutation::Delete };
                    mutations.extend(replaced.map(fate));
                    mutations.push(Mutation::Import(to));
                }
            }
            _ => {}
        }
        mutations
    }
}
