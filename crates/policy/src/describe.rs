//! Actions as words, for records and questions.

use std::fmt;
use std::path::Path;

use crate::{Action, Change, Endpoint, Intrusion};

/// A command line that a shell would split into these words.
pub fn join_words(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |word: &str| {
        let is_plain =
            |character: char| character.is_alphanumeric() || "%+,-./:=@_^".contains(character);
        if !word.is_empty() && word.chars().all(is_plain) {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

impl fmt::Display for Endpoint<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inet { name: Some(name), address, .. } => {
                write!(out, "{name}:{}", address.port())
            }
            Self::Inet { address, .. } => {
                write!(out, "{}", std::net::SocketAddr::new(address.ip(), address.port()))
            }
            Self::Unix(path) => write!(out, "unix:{}", path.display()),
            Self::Abstract(name) => write!(out, "unix:@{}", String::from_utf8_lossy(name)),
        }
    }
}

impl<'a> Action<'a> {
    /// The `action` of its record.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Read { .. } => "read",
            Self::Write { .. } => "write",
            Self::Delete { .. } => "delete",
            Self::Rename { .. } => "rename",
            Self::Link { .. } => "link",
            Self::Exec { .. } => "exec",
            Self::Connect { .. } => "connect",
            Self::Send { .. } => "request",
            Self::Listen { .. } => "listen",
            Self::Intrude { how: Intrusion::Signal, .. } => "signal",
            Self::Intrude { how: Intrusion::Inspect, .. } => "inspect",
            Self::Intrude { how: Intrusion::Adjust, .. } => "adjust",
        }
    }

    /// The path that it acts on; of two, the new one.
    pub fn path(&self) -> Option<&'a Path> {
        match *self {
            Self::Read { path } | Self::Write { path, .. } | Self::Delete { path, .. } => {
                Some(path)
            }
            Self::Rename { to, .. } | Self::Link { to, .. } => Some(to),
            _ => None,
        }
    }

    /// The old path of a rename or link.
    pub fn source(&self) -> Option<&'a Path> {
        match *self {
            Self::Rename { from, .. } | Self::Link { from, .. } => Some(from),
            _ => None,
        }
    }
}

impl Change<'_> {
    /// The `change` of its record.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::CreateDirectory => "mkdir",
            Self::CreateSymlink { .. } => "symlink",
            Self::Content => "content",
            Self::Access => "access",
            Self::Attributes => "attributes",
        }
    }
}
