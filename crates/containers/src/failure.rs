//! Why a request is not carried out.

use std::{fmt, io};

use serde_json::{Value, json};

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// A rule, a person or a guard said no.
    Refused(String),
    /// It is malformed.
    Invalid(String),
    /// The engine said so, to a request that reins made on its way.
    Engine {
        status: u16,
        message: String,
    },
    Io(io::Error),
}

impl Failure {
    pub fn invalid(why: impl fmt::Display) -> Self {
        Self::Invalid(why.to_string())
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Engine { status: 404, .. })
    }

    /// The status and body that the client gets.
    pub fn response(&self) -> (u16, Value) {
        let status = match self {
            Self::Engine { status, message } => return (*status, json!({"message": message})),
            Self::Refused(_) => 403,
            Self::Invalid(_) => 400,
            Self::Io(_) => 500,
        };
        (status, json!({"message": format!("reins: {self}")}))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(why) => write!(out, "refused, because {why}"),
            Self::Invalid(why) => write!(out, "cannot read the request: {why}"),
            Self::Engine { message, .. } => out.write_str(message),
            Self::Io(error) => error.fmt(out),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::InvalidData {
            Self::invalid(error)
        } else {
            Self::Io(error)
        }
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        Self::other(failure.to_string())
    }
}

/// `None` in the place of the engine's "not found".
pub fn optional<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(failure) if failure.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
