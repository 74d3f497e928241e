//! A line that cannot be passed on.

use std::fmt;

use serde_json::Value;

use crate::message::{Kind, Message, code};

/// What is wrong with a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It is longer than this many bytes.
    TooLong(usize),
    /// It is not JSON, for this reason.
    NotJson(String),
    /// It is JSON, but not one message that every reader takes alike.
    NotAMessage(&'static str),
}

/// A line that cannot be passed on, and as much as could be read of it.
#[derive(Clone, Debug)]
pub struct Invalid {
    /// What is wrong.
    pub cause: Cause,
    /// Its outermost members, with null for whatever is nested or long. Null if there are none.
    pub outline: Value,
}

impl Invalid {
    /// What the line was meant to be.
    pub fn kind(&self) -> Kind {
        Kind::of(&self.outline)
    }

    /// An error with the line's id, or with null. If the line is a [`Kind::Response`], pass this on
    /// in its place. Otherwise send it back.
    pub fn to_error(&self) -> Message {
        let code = match (&self.cause, self.kind()) {
            (_, Kind::Response) => code::INTERNAL_ERROR,
            (Cause::NotJson(_), _) => code::PARSE_ERROR,
            _ => code::INVALID_REQUEST,
        };
        Message::error(&self.outline["id"], code, &format!("reins: {self}"))
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Cause::TooLong(limit) => write!(out, "a message is over the limit of {limit} bytes"),
            Cause::NotJson(reason) => write!(out, "a message is not JSON: {reason}"),
            Cause::NotAMessage(reason) => write!(out, "a message is not valid: {reason}"),
        }
    }
}

impl std::error::Error for Invalid {}
