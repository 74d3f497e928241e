//! Errors that name their file.

use std::io;
use std::path::Path;

/// Adds the path to an error about it.
pub fn with_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
