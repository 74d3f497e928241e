//! What a rule or a remembered answer covers.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Principal, Role, Verdict};

/// People type these after a pattern.
const PACKAGE_MARKER: &str = "#package:";
const CHANGE_MARKER: &str = "#change:";
const CREDENTIAL_MARKER: &str = "#with:";

/// What a rule is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// Opening a file to read it.
    Read,
    /// Any change to a file or its name.
    Write,
    /// Starting a program.
    Exec,
    /// Reaching a socket.
    Connect,
    /// Binding a socket.
    Listen,
    /// Every statement to a database.
    Sql,
    /// Calling a tool of an MCP server.
    Tool,
    /// Giving a container more than the run has.
    Container,
}

impl Kind {
    const ALL: [Self; 8] = [
        Self::Read,
        Self::Write,
        Self::Exec,
        Self::Connect,
        Self::Listen,
        Self::Sql,
        Self::Tool,
        Self::Container,
    ];

    /// The word used in rules.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Exec => "exec",
            Self::Connect => "connect",
            Self::Listen => "listen",
            Self::Sql => "sql",
            Self::Tool => "tool",
            Self::Container => "container",
        }
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let kind = Self::ALL.into_iter().find(|kind| kind.as_str() == text);
        kind.ok_or_else(|| {
            format!("`{text}` is not read, write, exec, connect, listen, sql, tool or container")
        })
    }
}

/// Narrows a rule to one way of using its target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Qualifier {
    /// A read gets the masked copy. This goes with [`Verdict::Ask`], and policies spell it `mask`.
    Masked,
    /// A write makes the change that has this digest.
    Change(String),
    /// A connection uses the credential that has this name.
    Credential(String),
}

/// What a rule covers. People type it as `KIND:PATTERN`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "StoredRule", try_from = "StoredRule")]
pub struct Rule {
    /// What it is about.
    pub kind: Kind,
    /// The paths, commands, hosts or databases.
    pub pattern: String,
    /// The only use that it covers.
    pub qualifier: Option<Qualifier>,
    /// The only executable and script that it covers, such as `node deploy.js`.
    pub program: Option<String>,
    /// The only role that it covers. With none, an `allow` leaves out install scripts.
    pub role: Option<Role>,
    /// The only package whose install script it covers. It may hold wildcards.
    pub package: Option<String>,
}

impl Rule {
    /// Covers every use of what `pattern` matches, by any program.
    pub fn new(kind: Kind, pattern: impl Into<String>) -> Self {
        Self {
            kind,
            pattern: pattern.into(),
            qualifier: None,
            program: None,
            role: None,
            package: None,
        }
    }

    /// From a pattern as people type it, which may end in a qualifier.
    pub fn typed(kind: Kind, text: &str) -> Self {
        if kind == Kind::Write
            && let Some((path, digest)) = text.rsplit_once(CHANGE_MARKER)
        {
            return Self::new(kind, path).with(Qualifier::Change(digest.to_owned()));
        }
        if kind == Kind::Connect
            && let Some((host, name)) = text.split_once(CREDENTIAL_MARKER)
        {
            return Self::new(kind, host).with(Qualifier::Credential(name.to_owned()));
        }
        Self::new(kind, text)
    }

    /// The reverse of [`Rule::typed`].
    pub fn typed_pattern(&self) -> String {
        let pattern = &self.pattern;
        match &self.qualifier {
            Some(Qualifier::Change(digest)) => format!("{pattern}{CHANGE_MARKER}{digest}"),
            Some(Qualifier::Credential(name)) => format!("{pattern}{CREDENTIAL_MARKER}{name}"),
            Some(Qualifier::Masked) | None => pattern.clone(),
        }
    }

    /// Narrowed to one use.
    pub fn with(self, qualifier: Qualifier) -> Self {
        Self { qualifier: Some(qualifier), ..self }
    }

    /// As a `mask` rule, if it is about reading.
    pub fn masked(self) -> Self {
        if self.kind == Kind::Read { self.with(Qualifier::Masked) } else { self }
    }

    /// Narrowed to one program.
    pub fn for_program(self, program: &str) -> Self {
        // In the stored form, a `#` in the name could pass for a marker.
        Self { program: Some(program.replace('#', "?")), ..self }
    }

    /// Narrowed to one package's install script.
    pub fn for_package(self, package: &str) -> Self {
        Self { role: Some(Role::InstallScript), package: Some(package.to_owned()), ..self }
    }

    /// Whether, with this verdict, it covers what `principal` does.
    pub fn covers(&self, verdict: Verdict, principal: &Principal) -> bool {
        let Some(role) = self.role else {
            return principal.role != Role::InstallScript || verdict != Verdict::Allow;
        };
        let is_package =
            |wanted: &String| crate::wildcard(wanted, principal.package().unwrap_or_default());
        role == principal.role && self.package.as_ref().is_none_or(is_package)
    }

    /// Whether it is about changing a whole folder.
    pub fn is_for_folder(&self) -> bool {
        self.kind == Kind::Write && self.pattern.ends_with("/**")
    }

    /// Whether it is a `mask` rule.
    pub fn is_mask(&self) -> bool {
        self.qualifier == Some(Qualifier::Masked)
    }

    /// The digest of the only change that it covers.
    pub fn change(&self) -> Option<&str> {
        match &self.qualifier {
            Some(Qualifier::Change(digest)) => Some(digest),
            _ => None,
        }
    }

    /// The credential whose use it is about.
    pub fn credential(&self) -> Option<&str> {
        match &self.qualifier {
            Some(Qualifier::Credential(name)) => Some(name),
            _ => None,
        }
    }

    /// The word that a policy has for it, given its verdict.
    pub fn keyword(&self, verdict: Verdict) -> &'static str {
        if self.is_mask() { "mask" } else { verdict.as_str() }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.kind.as_str(), self.typed_pattern())?;
        match &self.package {
            Some(package) => write!(out, "{PACKAGE_MARKER}{package}"),
            None => Ok(()),
        }
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = "expected KIND:PATTERN, such as write:~/notes";
        let (kind, pattern) = text.split_once(':').ok_or(expected)?;
        Ok(match pattern.rsplit_once(PACKAGE_MARKER) {
            Some((pattern, package)) => Self::typed(kind.parse()?, pattern).for_package(package),
            None => Self::typed(kind.parse()?, pattern),
        })
    }
}

/// The rules that would settle one part of an action.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cause {
    /// Covers just that.
    pub exact: Rule,
    /// Covers its folder, its command family or every port of its host.
    pub wider: Option<Rule>,
}

/// A [`Rule`] in logs and JSON, where its qualifier and program are appended to its pattern.
#[derive(Serialize, Deserialize)]
struct StoredRule {
    kind: String,
    pattern: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    role: Option<Role>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    package: Option<String>,
}

impl StoredRule {
    const MASK_MARKER: &str = "#masked";
    const PROGRAM_MARKER: &str = "#program:";
}

impl From<Rule> for StoredRule {
    fn from(rule: Rule) -> Self {
        let mut pattern = rule.typed_pattern();
        if rule.is_mask() {
            pattern += Self::MASK_MARKER;
        }
        if let Some(program) = &rule.program {
            pattern = pattern + Self::PROGRAM_MARKER + program;
        }
        Self { kind: rule.kind.as_str().into(), pattern, role: rule.role, package: rule.package }
    }
}

impl TryFrom<StoredRule> for Rule {
    type Error = String;

    fn try_from(stored: StoredRule) -> Result<Self, String> {
        let kind = stored.kind.parse()?;
        let may_name_program = matches!(kind, Kind::Read | Kind::Connect);
        let (pattern, program) = match stored.pattern.rsplit_once(StoredRule::PROGRAM_MARKER) {
            Some((pattern, program)) if may_name_program => (pattern, Some(program.to_owned())),
            _ => (stored.pattern.as_str(), None),
        };
        let rule = match pattern.strip_suffix(StoredRule::MASK_MARKER) {
            Some(path) if kind == Kind::Read => Self::new(kind, path).masked(),
            _ => Self::typed(kind, pattern),
        };
        Ok(Self { program, role: stored.role, package: stored.package, ..rule })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_stored_spelling_is_read_and_written() {
        let token = Qualifier::Credential("npm".into());
        for (pattern, rule) in [
            (".env#masked", Rule::new(Kind::Read, ".env").masked()),
            (".env#program:node a.js", Rule::new(Kind::Read, ".env").for_program("node a.js")),
            ("a#change:0f", Rule::new(Kind::Write, "a").with(Qualifier::Change("0f".into()))),
            (
                "h#with:npm#program:npm",
                Rule::new(Kind::Connect, "h").with(token).for_program("npm"),
            ),
            ("h:5432/app", Rule::new(Kind::Sql, "h:5432/app")),
            ("echo #masked", Rule::new(Kind::Exec, "echo #masked")),
        ] {
            let stored = json!({"kind": rule.kind.as_str(), "pattern": pattern});
            assert_eq!(serde_json::to_value(&rule).unwrap(), stored);
            assert_eq!(serde_json::from_value::<Rule>(stored).unwrap(), rule);
        }
    }
}
