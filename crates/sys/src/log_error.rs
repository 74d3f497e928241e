//! Errors that the caller passes over.

use std::fmt::Display;
use std::io::Write;
use std::panic::Location;

/// For a result whose failure does not change what happens next.
pub trait LogError<T> {
    /// Logs an error as "cannot `attempt`", and returns the value if there is one.
    fn log_error(self, attempt: &str) -> Option<T>;

    /// The same on standard error, for a failure that the user must hear of at once.
    fn report_error(self, attempt: &str) -> Option<T>;
}

impl<T, E: Display> LogError<T> for Result<T, E> {
    #[track_caller]
    fn log_error(self, attempt: &str) -> Option<T> {
        match self {
            Ok(value) => Some(value),
            Err(error) => {
                log::debug!("{}: cannot {attempt}: {error}", Location::caller());
                None
            }
        }
    }

    fn report_error(self, attempt: &str) -> Option<T> {
        // `eprintln` would panic if the stream is closed.
        self.map_err(|error| writeln!(std::io::stderr(), "reins: cannot {attempt}: {error}")).ok()
    }
}
