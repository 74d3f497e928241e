//! Actions as words, for records, questions and suggested rules.

use std::fmt;
use std::path::Path;

use crate::access::Access;
use crate::pattern::escape_word;
use crate::secrets::REDACTED;
use crate::{Action, Change, Endpoint, Intrusion, Policy, RuleText};

/// A command line that a shell would split into these words.
pub fn join_words(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |word: &str| {
        let is_plain =
            |character: char| character.is_alphanumeric() || "%+,-./:=@_^".contains(character);
        match !word.is_empty() && word.chars().all(is_plain) {
            true => word.to_owned(),
            false => format!("'{}'", word.replace('\'', r"'\''")),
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

impl Policy {
    /// The rule that covers just this access, and one that covers its folder, family or domain.
    pub(crate) fn rules_for(&self, access: &Access<'_>) -> Option<(RuleText, Option<RuleText>)> {
        let (exact, wider) = match access {
            Access::Read(path) | Access::Write(path, _) | Access::MoveUnseen(path) => {
                let is_narrow = |folder: &&Path| {
                    !self.anchors.home.starts_with(folder) && *folder != self.anchors.base
                };
                let folder = path.parent().filter(is_narrow);
                (
                    self.anchors.pattern_for(path),
                    folder.map(|folder| self.anchors.pattern_for(folder) + "/**"),
                )
            }
            Access::Exec(command) => {
                let words = std::iter::once(command.name())
                    .chain(command.arguments.iter().map(AsRef::as_ref));
                let words: Vec<_> = words
                    .map(|word| escape_word(&self.redact(word)).replace(REDACTED, "?*"))
                    .collect();
                let is_subcommand = |word: &String| {
                    word.starts_with(char::is_alphabetic) && !word.contains(['/', '.', ' '])
                };
                let family = 1 + usize::from(words.get(1).is_some_and(is_subcommand));
                (join_words(&words), Some(join_words(&words[..family]) + " *"))
            }
            Access::Connect(to, _) | Access::Listen(to) => match to {
                Endpoint::Unix(path) => (format!("unix:{}", self.anchors.pattern_for(path)), None),
                Endpoint::Abstract(name) => {
                    (format!("unix:@{}", escape_word(&String::from_utf8_lossy(name))), None)
                }
                Endpoint::Inet { .. } => {
                    let exact = self.redact(&to.to_string()).replace(REDACTED, "*");
                    let host = exact.rsplit_once(':').map(|(host, _)| host.to_owned());
                    (exact, host)
                }
            },
            Access::Intrude(_) | Access::Send { .. } => return None,
        };
        let kind = access.kind()?;
        Some((RuleText { kind, pattern: exact }, wider.map(|pattern| RuleText { kind, pattern })))
    }
}
