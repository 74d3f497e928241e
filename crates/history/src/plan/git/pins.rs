//! Finds the refs that must stay where they are, though only the run has moved them: those that
//! mirror a push, and those that lead to the only copy of someone's work.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use reins_git::layout::work_tree_of;
use reins_git::refs::{self, STASH, as_id};
use reins_git::{Repository, reflog};
use reins_sys::LogError;

use super::git_dir::{GitDirPlanner, Pin};
use super::ref_values::Ref;
use crate::plan::compare::{Comparison, Lineage};

const REMOTES: &str = "refs/remotes";

/// The remote-tracking refs that a push has moved, with the values that it gave them.
pub fn pushes(
    git_dir: &Path,
    lineages: &[Lineage],
    comparison: &mut Comparison<'_>,
) -> Vec<(PathBuf, Vec<u8>)> {
    let logs = git_dir.join("logs");
    let mut pushes = Vec::new();
    for log in lineages.iter().filter(|log| log.path.starts_with(logs.join(REMOTES))) {
        let [then, now] = [&log.then, &log.now].map(|state| {
            let text = state.as_ref().and_then(|state| {
                comparison.contents.read(state, reins_git::MAX_FILE_SIZE).ok()?
            });
            reflog::parse(&text.unwrap_or_default())
        });
        let name = log.path.strip_prefix(&logs).unwrap_or(&log.path);
        let pushed = now.into_iter().filter(|line| line.is_push() && !line.is_in(&then));
        pushes.extend(pushed.map(|line| (git_dir.join(name), line.new)));
    }
    pushes
}

impl GitDirPlanner<'_, '_> {
    /// Pins those of `refs` that must stay, and returns the stash entries that must.
    pub(super) fn pin(&mut self, refs: &[Ref]) -> io::Result<Vec<reflog::Line>> {
        let moving =
            Vec::from_iter(refs.iter().filter(|reference| reference.target != reference.now));
        for reference in &moving {
            if self.mirrors_push(reference)? {
                self.shared.pins.insert(reference.file.path.clone(), Pin::Pushed);
                if let Ok(name) = reference.name.strip_prefix(REMOTES) {
                    let name = name.display();
                    self.draft
                        .notes
                        .push(format!("{name} stays, since undo cannot take back a push"));
                }
            }
        }
        Ok(Vec::new())
    }

    /// True for a remote-tracking ref that was pushed, and for the ref that a local remote took.
    fn mirrors_push(&mut self, reference: &Ref) -> io::Result<bool> {
        let pushes = &self.shared.pushes;
        if !reference.name.starts_with(REMOTES) {
            let is_pusher = pushes.iter().any(|(path, _)| path.starts_with(self.common_dir));
            let has_pushed_value =
                pushes.iter().any(|(_, value)| reference.now.as_ref() == Some(value));
            return Ok(has_pushed_value && !is_pusher);
        }
        if reference.now.is_some() {
            return Ok(pushes.iter().any(|(path, _)| *path == reference.file.path));
        }
        // A push that deletes a branch removes the log too. Removing a remote changes the settings.
        let config = self.comparison.look(&self.common_dir.join("config"))?;
        let remotes = self.comparison.look(&self.common_dir.join(REMOTES))?;
        let [then, now] = [&config.then, &config.now].map(|state| {
            let text = self.read(state.as_ref()).ok().flatten().unwrap_or_default();
            reins_git::config::remote_urls(&text)
        });
        Ok(remotes.now.is_some() && !then.is_empty() && then == now)
    }
}
