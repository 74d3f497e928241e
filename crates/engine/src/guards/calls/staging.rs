//! Works around, or explains, the ways in which a stage differs from a plain folder.

use std::os::unix::fs::MetadataExt;

use reins_model::{Action, Change};
use reins_supervisor::{Affected, Call};
use rustix::io::{Errno, Result};

use crate::decide::RunContext;
use crate::support::describe;

/// A hard link to a real file gets a new inode number under a stage. `git clone` takes that
/// for an attack and stops, but copies the file if the link fails.
pub fn must_copy(run: &RunContext, action: &Action<'_>, call: &Call<'_>) -> bool {
    matches!(*action, Action::Link { from, to }
            if run.locations.is_staged(from)
                && from.parent() != to.parent()
                && run.policy.copies_if_link_fails(call))
}

pub fn explain(
    run: &RunContext,
    action: &Action<'_>,
    affected: Affected<'_>,
    outcome: Result<()>,
    call: &Call<'_>,
) {
    let Some(path) = action.path().filter(|path| run.locations.is_staged(path)) else {
        return;
    };
    let why = if outcome == Err(Errno::OVERFLOW) {
        "a stage cannot change it, since it or a folder above it belongs to another user or to \
             a group that is not your primary one; use chgrp, or run without --stage"
    } else if outcome.is_ok() && has_lost_links(action, affected) {
        "under a stage, a change to it does not reach its other hard links"
    } else {
        return;
    };
    let line = format!("{}: {why}", describe::path(&run.policy, path));
    run.reporter.tell_once(call, why, &line);
}

fn has_lost_links(action: &Action<'_>, affected: Affected<'_>) -> bool {
    let (Action::Write { change: Change::Content, .. }, Some(file)) = (action, affected.changed())
    else {
        return false;
    };
    let before = file.metadata().nlink();
    before > 1 && file.file.metadata().is_ok_and(|now| now.nlink() < before)
}
