//! The ways in which a request can be refused.

use std::io;

use rustix::io::Errno;

/// Why a request does not go ahead.
#[derive(Debug, thiserror::Error)]
pub enum Refused {
    /// By the policy or by a person, for this reason.
    #[error("{0}")]
    Denied(String),
    /// It is the agent's own housekeeping.
    #[error("{0}")]
    Declined(String),
    /// Its effect could not be accounted for.
    #[error("{file} cannot be written: {cause}")]
    Unrecorded { file: &'static str, cause: io::Error },
    /// Its caller stopped waiting for an answer.
    #[error("it was not answered: {0}")]
    Interrupted(Errno),
}

impl From<Refused> for Errno {
    fn from(refused: Refused) -> Self {
        match refused {
            Refused::Denied(_) => Self::PERM,
            // Node.js reports this errno from `spawn` as an event, but throws `EPERM`.
            Refused::Declined(_) => Self::ACCESS,
            Refused::Unrecorded { cause, .. } => match Self::from_io_error(&cause) {
                Some(no_room @ (Self::NOSPC | Self::DQUOT)) => no_room,
                _ => Self::IO,
            },
            Refused::Interrupted(errno) => errno,
        }
    }
}
