//! Finds the workspace's secret files at the start, for the modes in which reads are not trapped.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use reins_policy::Policy;

const SKIPPED_FOLDERS: [&str; 6] =
    [".git", "node_modules", "site-packages", "target", ".venv", "__pycache__"];

/// What a search of the workspace found.
#[derive(Default)]
pub struct Search {
    /// Nearest the top first.
    pub files: Vec<PathBuf>,
    /// The folder in which it ran out of names, if it did.
    pub stopped_at: Option<PathBuf>,
}

/// Finds the regular files that `is_secret` picks. `max_names` bounds the time that this takes.
pub fn find_in_workspace(
    policy: &Policy,
    max_names: usize,
    is_secret: impl Fn(&Path) -> bool,
) -> Search {
    let mut folders = VecDeque::from_iter(policy.settings.workspace.clone());
    let mut search = Search::default();
    let mut names_seen = 0;
    while let Some(folder) = folders.pop_front() {
        let Ok(entries) = folder.read_dir() else { continue };
        for entry in entries.flatten() {
            names_seen += 1;
            if names_seen > max_names {
                search.stopped_at = Some(folder);
                return search;
            }
            let Ok(kind) = entry.file_type() else { continue };
            let path = entry.path();
            if kind.is_dir() && !SKIPPED_FOLDERS.iter().any(|name| path.ends_with(name)) {
                folders.push_back(path);
            } else if kind.is_file() && is_secret(&path) {
                search.files.push(path);
            } else if kind.is_symlink() {
                search.files.extend(policy.secret_behind(&path).filter(|file| is_secret(file)));
            }
        }
    }
    search
}

/// The paths that a guarded place stands for. Its last name may be a wildcard, which the policy
/// matches.
pub fn expand(place: &Path) -> Vec<PathBuf> {
    let name = place.file_name().unwrap_or_default().to_string_lossy();
    let Some((prefix, _)) = name.split_once(['*', '?']) else { return vec![place.to_owned()] };
    let Some(Ok(siblings)) = place.parent().map(Path::read_dir) else { return Vec::new() };
    siblings
        .flatten()
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
        .map(|entry| entry.path())
        .collect()
}

/// Whether this user could read the path without reins. `/proc` is guarded by other means.
pub fn is_readable(path: &Path) -> bool {
    !path.starts_with("/proc") && rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
}
