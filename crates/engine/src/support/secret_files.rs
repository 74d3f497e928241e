//! Finds the workspace's secret files.

use std::path::{Path, PathBuf};

use reins_policy::Policy;

const SKIPPED_FOLDERS: [&str; 6] =
    [".git", "node_modules", "site-packages", "target", ".venv", "__pycache__"];

/// What a search of the workspace found.
#[derive(Default)]
pub struct Search {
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
    let mut search = Search::default();
    let is_skipped = |entry: &walkdir::DirEntry| {
        entry.file_type().is_dir() && SKIPPED_FOLDERS.iter().any(|name| entry.file_name() == *name)
    };
    // Files come before folders, so that those at the top are found even in a huge workspace.
    let entries = policy.project_folders().flat_map(|folder| {
        let walk = walkdir::WalkDir::new(folder).min_depth(1);
        let walk = walk.sort_by_key(|entry| entry.file_type().is_dir()).into_iter();
        walk.filter_entry(|entry| !is_skipped(entry)).flatten()
    });
    for (count, entry) in entries.enumerate() {
        let path = entry.path();
        if count == max_names {
            search.stopped_at = path.parent().map(Path::to_owned);
            break;
        }
        if entry.file_type().is_file() && is_secret(path) {
            search.files.push(path.to_owned());
        } else if entry.path_is_symlink() {
            search.files.extend(secret_behind(policy, path).filter(|file| is_secret(file)));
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

/// The file that a symlink leads to, if the link's name makes that a secret file.
fn secret_behind(policy: &Policy, link: &Path) -> Option<PathBuf> {
    if !policy.is_secret_link(link) {
        return None;
    }
    let target = reins_policy::regular_target(link)?;
    policy.note_followed_link(link, &target);
    Some(target)
}
