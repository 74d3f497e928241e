//! What can go wrong with a policy's files.

use std::path::Path;

/// Why a policy could not be loaded or stored.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    pub(crate) fn new(text: String) -> Self {
        Self(text)
    }

    /// Names the file that `cause` is about.
    pub fn in_file(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self(format!("{}: {cause}", path.display()))
    }
}
