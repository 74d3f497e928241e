//! Errors that name their cause.

use std::fmt::Display;
use std::io;

pub fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

/// Puts what an error is about in front of its message.
pub trait About<T> {
    fn about(self, subject: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> About<T> for Result<T, E> {
    fn about(self, subject: impl Display) -> io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            io::Error::new(error.kind(), format!("{subject}: {error}"))
        })
    }
}
