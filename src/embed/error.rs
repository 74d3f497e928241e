//! What can go wrong for a program that uses the library.

use std::io;
use std::path::PathBuf;

use reins_control::embedding::StartFailure;

/// A failure to start, follow or undo a run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The `reins` program could not be executed.
    #[error("cannot run {}: {cause}", program.display())]
    Spawn {
        /// The program.
        program: PathBuf,
        /// What the kernel said.
        cause: io::Error,
    },
    /// reins ran, but did not start the command.
    #[error("{message}")]
    Start {
        /// What kind of thing was wrong.
        failure: StartFailure,
        /// What to tell the user.
        message: String,
    },
    /// The question has been answered already, has expired, or its run has ended.
    #[error("question {0} is not open")]
    NotOpen(String),
    /// The run's stored changes could not be read or undone.
    #[error(transparent)]
    Store(#[from] reins_store::Error),
    /// Any other failure to talk to the run.
    #[error(transparent)]
    Io(#[from] io::Error),
}
