//! Finds the refs that mirror a push, which undo cannot take back.

use std::io;
use std::path::{Path, PathBuf};

use reins_git::{DOT_GIT, MAX_FILE_SIZE, reflog};

use super::git_dir::{GitDirPlanner, Pin};
use super::ref_values::Ref;
use crate::journal::State;
use crate::plan::compare::{Comparison, Lineage};
use crate::plan::difference::is_within;

pub const REMOTES: &str = "refs/remotes";

/// The remote-tracking refs that a push has moved, with the values that it gave them.
pub fn pushed_refs(
    git_dir: &Path,
    lineages: &[Lineage],
    comparison: &mut Comparison<'_>,
) -> Vec<(PathBuf, Vec<u8>)> {
    let logs = git_dir.join("logs");
    let mut pushes = Vec::new();
    for log in lineages.iter().filter(|log| log.path.starts_with(logs.join(REMOTES))) {
        let [then, now] = [&log.then, &log.now].map(|state| read_log(state.as_ref(), comparison));
        let name = log.path.strip_prefix(&logs).unwrap_or(&log.path);
        let pushed = now.into_iter().filter(|line| line.is_push() && !line.is_in(&then));
        pushes.extend(pushed.map(|line| (git_dir.join(name), line.new)));
    }
    pushes
}

/// Those of a repository's remotes that are bare repositories on this machine, if the run may have
/// pushed to them.
pub fn bare_remotes(git_dir: &Path, lineages: &[Lineage]) -> Vec<PathBuf> {
    let tracking = [git_dir.join(REMOTES), git_dir.join("packed-refs")];
    if !lineages.iter().any(|file| is_within(&file.path, &tracking)) {
        return Vec::new();
    }
    let config = reins_sys::file::read_small(&git_dir.join("config"), 1 << 20).unwrap_or_default();
    let urls = reins_git::config::remote_urls(&config).into_iter().filter_map(|(_, url)| url);
    let top = git_dir.parent().unwrap_or(git_dir);
    let folders =
        urls.filter_map(|url| top.join(url.trim_start_matches("file://")).canonicalize().ok());
    folders.filter(|folder| !folder.ends_with(DOT_GIT) && folder.join("HEAD").is_file()).collect()
}

pub fn read_log(log: Option<&State>, comparison: &mut Comparison<'_>) -> Vec<reflog::Line> {
    let text = log.and_then(|log| comparison.contents.read(log, MAX_FILE_SIZE).ok()?);
    reflog::parse(&text.unwrap_or_default())
}

impl GitDirPlanner<'_, '_> {
    pub(super) fn pin_if_pushed(&mut self, reference: &Ref) -> io::Result<()> {
        if !self.mirrors_push(reference)? {
            return Ok(());
        }
        self.shared.pins.insert(reference.file.path.clone(), Pin::Pushed);
        if let Ok(name) = reference.name.strip_prefix(REMOTES) {
            let note = format!("{} stays, since undo cannot take back a push", name.display());
            self.draft.notes.push(note);
        }
        Ok(())
    }

    /// True for a remote-tracking ref that was pushed, and for the ref that a local remote took.
    fn mirrors_push(&mut self, reference: &Ref) -> io::Result<bool> {
        let pushes = &self.shared.pushes;
        if !reference.name.starts_with(REMOTES) {
            let is_pusher = pushes.iter().any(|(path, _)| path.starts_with(self.common_dir));
            let has_pushed_value =
                pushes.iter().any(|(_, value)| reference.now.as_ref() == Some(value));
            return Ok(
                has_pushed_value && !is_pusher || self.shared.bare_remotes.contains(self.git_dir)
            );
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
