//! Resolves paths while a policy is loaded.

use std::path::{Path, PathBuf};

/// Resolves symlinks in the part of `path` that exists, and keeps the rest as written.
pub fn resolve_existing(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(resolved), ..) => resolved,
        (Err(_), Some(parent), Some(name)) => resolve_existing(parent).join(name),
        _ => path.to_owned(),
    }
}

/// The regular file that a symlink leads to.
pub fn regular_target(link: &Path) -> Option<PathBuf> {
    link.canonicalize().ok().filter(|target| target.is_file())
}
