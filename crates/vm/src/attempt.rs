//! Error messages that name the step which failed.

use std::fmt::Display;
use std::io;

/// Names the step that an error belongs to.
pub trait Attempt<T> {
    fn attempt(self, attempt: impl Display) -> io::Result<T>;
}

impl<T, E: Display> Attempt<T> for Result<T, E> {
    fn attempt(self, attempt: impl Display) -> io::Result<T> {
        self.map_err(|cause| io::Error::other(format!("cannot {attempt}: {cause}")))
    }
}
