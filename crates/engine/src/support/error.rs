//! Why a run could not start.

use std::io;
use std::path::PathBuf;

/// Why [`supervise`](crate::supervise) could not run the command.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A policy file or a rule is wrong.
    #[error(transparent)]
    Policy(#[from] reins_policy::Error),
    /// The run's folder could not be made, or the run to resume will not do.
    #[error(transparent)]
    Store(#[from] reins_store::Error),
    /// A setting or a flag cannot be used as it is.
    #[error("{0}")]
    Setting(String),
    /// The policy's `log_file` cannot be opened.
    #[error("cannot open log_file {}: {cause}; create it with: {remedy}", path.display())]
    LogFile {
        /// The file.
        path: PathBuf,
        /// What the kernel said.
        cause: io::Error,
        /// A command that creates it.
        remedy: String,
    },
    /// This machine lacks something that the run needs.
    #[error("{0}")]
    Unsupported(String),
    /// The command's process could not be set up.
    #[error(transparent)]
    Launch(#[from] reins_supervisor::Error),
    /// The supervisor of a detached run ended before its command began, with this message.
    #[error("{0}")]
    Detached(String),
    /// A step of the set-up failed.
    #[error("cannot {attempt}: {cause}")]
    Io {
        /// The step.
        attempt: &'static str,
        /// What went wrong.
        cause: io::Error,
    },
}

/// Names the step that an I/O error belongs to.
pub trait Attempt<T> {
    fn attempt(self, attempt: &'static str) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Attempt<T> for Result<T, E> {
    fn attempt(self, attempt: &'static str) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { attempt, cause: cause.into() })
    }
}
