//! Finds the workspace's secret files at the start, for the modes in which reads are not trapped.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use reins_policy::Policy;

/// Bounds the time that the start can take.
const MAX_NAMES: usize = 4000;
const SKIPPED_FOLDERS: [&str; 6] =
    [".git", "node_modules", "site-packages", "target", ".venv", "__pycache__"];

/// The regular files that `is_secret` picks, nearest the top first.
pub fn find_in_workspace(
    policy: &Policy,
    is_secret: impl Fn(&Path) -> bool,
    warnings: &mut Vec<String>,
) -> Vec<PathBuf> {
    let mut folders = VecDeque::from_iter(policy.settings.workspace.clone());
    let mut secrets = Vec::new();
    let mut names_seen = 0;
    while let Some(folder) = folders.pop_front() {
        let Ok(entries) = folder.read_dir() else { continue };
        for entry in entries.flatten() {
            names_seen += 1;
            if names_seen > MAX_NAMES {
                warnings.push(format!(
                    "stopped looking for secret files at {}, after {MAX_NAMES} names; \
                     any others can be read unnoticed",
                    folder.display()
                ));
                return secrets;
            }
            let Ok(kind) = entry.file_type() else { continue };
            let path = entry.path();
            if kind.is_dir() && !SKIPPED_FOLDERS.iter().any(|name| entry.file_name() == *name) {
                folders.push_back(path);
            } else if kind.is_file() && is_secret(&path) {
                secrets.push(path);
            }
        }
    }
    secrets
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
