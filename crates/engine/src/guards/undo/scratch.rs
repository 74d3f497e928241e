//! Scratch is free to change, but what the run did not put there is saved like any other file.
//! The exception is a tool's change to its own cache.

use std::sync::Arc;

use reins_model::{Action, Change};
use reins_supervisor::{Affected, Call, Pinned};
use reins_sys::file::fd_path;

use crate::decide::RunContext;
use crate::guards::observer::{Observer, Performed};
use crate::support::ScratchUse;

pub struct Scratch(pub Arc<RunContext>);

impl Scratch {
    /// Has the older files that an action would change journalled from now on. Returns whether the
    /// action is about any such name.
    pub fn journal_older_files(
        &self,
        action: &Action<'_>,
        affected: Affected<'_>,
        call: &Call<'_>,
    ) -> bool {
        let RunContext { locations, policy, .. } = &*self.0;
        let endangered = match *action {
            Action::Write { change: Change::Content, .. }
            | Action::Delete { .. }
            | Action::Rename { .. } => affected.files(),
            // Through its new name, the file could be changed unseen.
            Action::Link { to, .. } if !locations.is_lasting(to) => affected.files(),
            Action::Write { .. } | Action::Link { .. } => &[],
            _ => return false,
        };
        for file in endangered.iter().filter(|file| locations.is_untouched_scratch(&file.path)) {
            if is_lock_file(action, file) {
                locations.set_scratch_use(&file.path, ScratchUse::Temporary);
            } else if would_be_lost(action, file) && !policy.is_own_cache(&file.path, call) {
                locations.set_scratch_use(&file.path, ScratchUse::Journalled);
            }
        }
        let is_journalled = |path| locations.scratch_use(path) == Some(ScratchUse::Journalled);
        // Followed to its new name, it needs no copy.
        if let Action::Rename { from, to, .. } = *action
            && is_journalled(from)
            && locations.is_untouched_scratch(to)
        {
            locations.set_scratch_use(to, ScratchUse::Journalled);
        }
        action.path().into_iter().chain(action.source()).any(is_journalled)
    }
}

/// Notes the names that the run makes.
impl Observer for Scratch {
    fn performed(&self, &Performed { action, .. }: &Performed<'_>) {
        let locations = &self.0.locations;
        let made = match *action {
            Action::Write {
                change: Change::Content | Change::Access | Change::Attributes, ..
            } => return,
            Action::Write { path, .. } | Action::Link { to: path, .. } => path,
            Action::Rename { from, to, exchange: false, .. } => {
                locations.forget_temporary(from);
                to
            }
            Action::Delete { path, .. } => return locations.forget_temporary(path),
            _ => return,
        };
        if locations.is_untouched_scratch(made) {
            locations.set_scratch_use(made, ScratchUse::Temporary);
        }
    }
}

/// An empty file that is opened for writing has nothing to lose.
fn is_lock_file(action: &Action<'_>, file: &Pinned) -> bool {
    matches!(action, Action::Write { .. })
        && file.metadata().is_file()
        && file.metadata().len() == 0
}

fn would_be_lost(action: &Action<'_>, file: &Pinned) -> bool {
    let kind = file.metadata().file_type();
    if kind.is_dir() && matches!(action, Action::Delete { .. }) {
        // Removing a folder that is not empty will fail.
        return fd_path(&file.file).read_dir().is_ok_and(|mut names| names.next().is_none());
    }
    kind.is_file() || kind.is_dir() || kind.is_symlink()
}
