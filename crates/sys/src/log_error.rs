//! Sends errors that nothing can be done about to the diagnostic log.

use std::fmt::Display;
use std::panic::Location;

/// For a result whose failure does not change what happens next.
pub trait LogError<T> {
    /// Logs an error as "cannot `attempt`", and returns the value if there is one.
    fn log_error(self, attempt: &str) -> Option<T>;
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
}
