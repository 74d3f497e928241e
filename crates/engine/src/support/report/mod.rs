//! What callers and the user are told, during the run and at its end.

mod bounded_set;
mod changed_files;
mod messages;
mod reporter;
mod summary;

pub use self::reporter::{OrWarn, Reporter};
pub use self::summary::RunName;
