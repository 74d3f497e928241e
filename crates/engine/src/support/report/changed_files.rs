//! The files that a run has changed, for its summary.

use std::ffi::OsString;
use std::path::Path;

use foldhash::HashMap;
use reins_git::{is_inside_git_folder, is_refresh};
use reins_model::{Action, Change};
use reins_store::{FileGroup, FileGroups, RunDir};

use crate::support::describe;

const MAX_FILES: usize = 50_000;

#[derive(Default)]
pub struct ChangedFiles {
    /// Each one, and whether the run made it.
    files: HashMap<OsString, bool>,
    /// Whether some files were left out, to bound the memory.
    has_more_files: bool,
    has_changed_git: bool,
}

impl ChangedFiles {
    /// Counts a change that can be undone or discarded.
    pub fn add(&mut self, action: &Action<'_>) {
        let Some(path) = action.path() else { return };
        if is_inside_git_folder(path) {
            self.has_changed_git |= !is_refresh(path);
            return;
        }
        if matches!(action, Action::Write { change: Change::CreateDirectory, .. }) {
            return;
        }
        // The temporary name of a file that was moved into place is no change of its own.
        if let Action::Rename { from, .. } = action {
            self.files.remove(from.as_os_str());
        }
        if matches!(action, Action::Delete { .. })
            && self.files.get(path.as_os_str()) == Some(&true)
        {
            self.files.remove(path.as_os_str());
            return;
        }
        // An install must leave room for the source that is changed after it.
        let is_output = || path.iter().any(reins_history::is_rebuildable_folder);
        if self.files.len() < MAX_FILES / 2 || self.files.len() < MAX_FILES && !is_output() {
            let is_new = matches!(action, Action::Write { change: Change::Create, .. });
            self.files.entry(path.into()).or_insert(is_new);
        } else {
            self.has_more_files = true;
        }
    }

    /// Such as "2 files, and 7154 of build output in .venv/".
    pub fn describe(&self, run: &RunDir) -> Option<String> {
        if self.files.is_empty() {
            return self.has_changed_git.then(|| "git's own files".into());
        }
        let paths = || self.files.keys().map(Path::new);
        let mut groups = FileGroups::about_samples(run, paths().collect());
        let mut source = 0;
        let mut output = Vec::new();
        for path in paths() {
            match groups.of_path(path) {
                FileGroup::Source => source += 1,
                FileGroup::Output => output.push(path),
                FileGroup::Git => {}
            }
        }
        let at_least = if self.has_more_files { "at least " } else { "" };
        let mut parts = Vec::new();
        if source > 0 {
            parts.push(describe::counted(source, "file"));
        }
        if !output.is_empty() {
            let count = describe::counted(output.len(), "ignored or built file");
            parts.push(format!("{count} ({})", groups.places(output)));
        }
        if parts.is_empty() {
            return Some("git's own files".into());
        }
        Some(format!("{at_least}{}", parts.join(" and ")))
    }
}
