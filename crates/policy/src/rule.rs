//! The user's rules and remembered answers.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::access::{Access, Edit};
use crate::command::caller_names;
use crate::databases::DatabasePattern;
use crate::pattern::{Anchors, DestinationPattern, PathPattern, WordsPattern, typos, wildcard};
use crate::{Change, Evidence, Verdict};

/// In a `write` pattern, stands between a path and the digest of one change to its content.
pub const CHANGE_MARKER: &str = "#change:";
/// In a `connect` pattern, stands between a host and a credential that may be used there.
pub const CREDENTIAL_MARKER: &str = "#with:";
/// Ends the pattern of an `ask` rule whose reads get the masked copy. Policies spell that `mask`.
const MASK_MARKER: &str = "#masked";
/// Stands between an answer's pattern and the only program that it covers.
const PROGRAM_MARKER: &str = "#program:";

/// Starts the pattern of a `connect` rule that is about the statements to a database. Policies, flags
/// and JSON spell that `sql`. It is no [`Kind`], since a new variant would break programs that match on them.
const SQL_MARKER: &str = "sql://";

/// What a rule is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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
}

impl Kind {
    const ALL: [Self; 5] = [Self::Read, Self::Write, Self::Exec, Self::Connect, Self::Listen];

    /// The word used in rules.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Exec => "exec",
            Self::Connect => "connect",
            Self::Listen => "listen",
        }
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let kind = Self::ALL.into_iter().find(|kind| kind.as_str() == text);
        kind.ok_or_else(|| format!("`{text}` is not read, write, exec, connect or listen"))
    }
}

/// What a rule covers, as a person writes it: `KIND:PATTERN`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "TypedRule", try_from = "TypedRule")]
pub struct RuleText {
    /// What the rule is about.
    pub kind: Kind,
    /// Its pattern.
    pub pattern: String,
}

/// A [`RuleText`] as it is stored.
#[derive(Serialize, Deserialize)]
struct TypedRule {
    kind: String,
    pattern: String,
}

impl From<RuleText> for TypedRule {
    fn from(text: RuleText) -> Self {
        let (kind, pattern) = text.parts();
        Self { kind: kind.into(), pattern: pattern.into() }
    }
}

impl TryFrom<TypedRule> for RuleText {
    type Error = String;

    fn try_from(typed: TypedRule) -> Result<Self, String> {
        Self::from_parts(&typed.kind, &typed.pattern)
    }
}

impl RuleText {
    /// An `sql` rule, whose pattern is `HOST:PORT/DATABASE` or `unix:PATH/DATABASE`.
    pub fn sql(pattern: &str) -> Self {
        Self { kind: Kind::Connect, pattern: format!("{SQL_MARKER}{pattern}") }
    }

    pub(crate) fn from_parts(kind: &str, pattern: &str) -> Result<Self, String> {
        if kind == "sql" {
            return Ok(Self::sql(pattern));
        }
        let kind = kind
            .parse()
            .map_err(|_| format!("`{kind}` is not read, write, exec, connect, listen or sql"))?;
        Ok(Self { kind, pattern: pattern.to_owned() })
    }

    /// Its kind and pattern as a person types them.
    fn parts(&self) -> (&'static str, &str) {
        match self.pattern.strip_prefix(SQL_MARKER) {
            Some(pattern) if self.kind == Kind::Connect => ("sql", pattern),
            _ => (self.kind.as_str(), &self.pattern),
        }
    }

    /// As the text of a `mask` rule, which goes with [`Verdict::Ask`].
    pub fn masked(self) -> Self {
        Self { pattern: self.pattern + MASK_MARKER, ..self }
    }

    /// Whether it is the text of a `mask` rule.
    pub fn is_mask(&self) -> bool {
        self.spelled(Verdict::Ask).0 == "mask"
    }

    /// Limited to one program, which is named as by [`Policy::program_name`](crate::Policy::program_name).
    pub fn for_program(self, program: &str) -> Self {
        // A program must not be able to change the pattern by its name.
        Self {
            pattern: format!("{}{PROGRAM_MARKER}{}", self.pattern, program.replace('#', "?")),
            ..self
        }
    }

    /// The only program that it covers.
    pub fn program(&self) -> Option<&str> {
        self.split_program().map(|(_, program)| program)
    }

    fn split_program(&self) -> Option<(&str, &str)> {
        let may_be_secret = matches!(self.kind, Kind::Read | Kind::Connect);
        self.pattern.rsplit_once(PROGRAM_MARKER).filter(|_| may_be_secret)
    }

    /// Whether it is about using a credential at a host.
    pub fn is_about_credential(&self) -> bool {
        self.kind == Kind::Connect && self.pattern.contains(CREDENTIAL_MARKER)
    }

    /// The word that a policy has for it, and what it covers, whatever the program.
    pub fn spelled(&self, verdict: Verdict) -> (&'static str, Self) {
        let pattern = self.split_program().map_or(&*self.pattern, |(start, _)| start);
        let (word, pattern) = match pattern.strip_suffix(MASK_MARKER) {
            Some(pattern) if verdict == Verdict::Ask && self.kind == Kind::Read => {
                ("mask", pattern)
            }
            _ => (verdict.as_str(), pattern),
        };
        (word, Self { kind: self.kind, pattern: pattern.to_owned() })
    }

    /// The rule as an item of a policy's `rules`.
    pub fn to_yaml(&self, verdict: Verdict) -> String {
        let quote = |character: char| match character {
            '"' | '\\' => format!("\\{character}"),
            ' '..='~' => character.to_string(),
            _ if character.is_alphanumeric() => character.to_string(),
            _ => format!("\\U{:08x}", u32::from(character)),
        };
        let quoted = |text: &str| format!("\"{}\"", text.chars().map(quote).collect::<String>());
        let (word, text) = self.spelled(verdict);
        let program = self.program().map(|name| format!(", program: {}", quoted(name)));
        let (kind, pattern) = text.parts();
        format!("- {word}: {{{kind}: {}{}}}", quoted(pattern), program.unwrap_or_default())
    }

    /// The flag that allows it in another run, quoted for a shell.
    pub fn to_flag(&self) -> String {
        format!("--allow {}", crate::join_words([self.generalised().to_string()]))
    }
}

impl fmt::Display for RuleText {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, pattern) = self.parts();
        write!(out, "{kind}:{pattern}")
    }
}

impl FromStr for RuleText {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, pattern) =
            text.split_once(':').ok_or("expected KIND:PATTERN, such as write:~/notes")?;
        Self::from_parts(kind, pattern)
    }
}

#[derive(Clone, Debug)]
enum Pattern {
    Path(PathPattern),
    Words(WordsPattern),
    Destination(DestinationPattern),
    Database(DatabasePattern),
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub verdict: Verdict,
    pub text: RuleText,
    pub program: Option<String>,
    pub reason: Option<String>,
    /// The digest of the only change that it covers.
    pub change: Option<String>,
    /// The only caller that it covers, as [`Policy::program_name`](crate::Policy::program_name) has it.
    pub exact_program: Option<String>,
    /// The credential whose use it is about.
    pub credential: Option<String>,
    /// Whether the reads that it covers get the masked copy.
    pub is_mask: bool,
    pattern: Pattern,
}

impl Rule {
    /// A rule that a person wrote, which is also checked for typos.
    pub fn typed(verdict: Verdict, text: RuleText, anchors: &Anchors) -> Result<Self, String> {
        let checked = match text.kind {
            Kind::Read | Kind::Write => typos::check_path(&text.spelled(verdict).1.pattern),
            Kind::Exec => typos::check_command(&text.pattern),
            Kind::Connect | Kind::Listen => {
                text.pattern.strip_prefix("unix:").map_or(Ok(()), typos::check_path)
            }
        };
        checked.map_err(|cause| format!("bad pattern in `{text}`: {cause}"))?;
        Self::new(verdict, text, anchors)
    }

    pub fn new(verdict: Verdict, text: RuleText, anchors: &Anchors) -> Result<Self, String> {
        let exact_program = text.program().map(str::to_owned);
        let (word, text) = text.spelled(verdict);
        let (source, change) = match text.pattern.rsplit_once(CHANGE_MARKER) {
            Some((path, digest)) if text.kind == Kind::Write => (path, Some(digest.to_owned())),
            _ => (text.pattern.as_str(), None),
        };
        let (source, credential) = match source.split_once(CREDENTIAL_MARKER) {
            Some((host, id)) if text.kind == Kind::Connect => (host, Some(id.to_owned())),
            _ => (source, None),
        };
        let pattern = match text.kind {
            _ if source.trim().is_empty() => Err("it is empty".to_owned()),
            Kind::Read | Kind::Write => {
                PathPattern::parse(source, anchors, verdict).map(Pattern::Path)
            }
            Kind::Exec => WordsPattern::parse(source).map(Pattern::Words),
            Kind::Connect if source.starts_with(SQL_MARKER) => {
                DatabasePattern::parse(&source[SQL_MARKER.len()..], anchors, verdict)
                    .map(Pattern::Database)
            }
            Kind::Connect | Kind::Listen => {
                DestinationPattern::parse(source, anchors, verdict).map(Pattern::Destination)
            }
        };
        let pattern = pattern.map_err(|cause| format!("bad pattern in `{text}`: {cause}"))?;
        let is_mask = word == "mask";
        let program = exact_program.as_deref().map(base_name);
        Ok(Self {
            verdict,
            text,
            program,
            reason: None,
            change,
            exact_program,
            credential,
            is_mask,
            pattern,
        })
    }

    pub fn path_pattern(&self) -> Option<&PathPattern> {
        match &self.pattern {
            Pattern::Path(pattern) => Some(pattern),
            _ => None,
        }
    }

    /// The places in which it denies every read by every program, as Landlock or a mount can.
    pub fn read_denied_places(&self) -> &[PathBuf] {
        let denies_reading = self.verdict == Verdict::Deny && self.text.kind == Kind::Read;
        match self.path_pattern() {
            Some(pattern) if denies_reading && self.program.is_none() && pattern.is_literal() => {
                pattern.roots()
            }
            _ => &[],
        }
    }

    pub fn destination_pattern(&self) -> Option<&DestinationPattern> {
        match &self.pattern {
            Pattern::Destination(pattern) => Some(pattern),
            _ => None,
        }
    }

    pub fn database_pattern(&self) -> Option<&DatabasePattern> {
        match &self.pattern {
            Pattern::Database(pattern) => Some(pattern),
            _ => None,
        }
    }

    /// Whether it covers the access, whatever content that writes.
    pub fn matches(&self, access: &Access<'_>, evidence: &dyn Evidence) -> bool {
        // Whoever may log in to a host may connect to it. The reverse does not hold.
        let is_about_connecting = self.credential.is_none() || self.verdict == Verdict::Allow;
        self.change.is_none() && is_about_connecting && self.matches_target(access, evidence)
    }

    pub fn matches_target(&self, access: &Access<'_>, evidence: &dyn Evidence) -> bool {
        let covers = match (&self.pattern, access) {
            _ if access.kind() != Some(self.text.kind) => false,
            // Allowing a place allows making the folders that lead to it.
            (
                Pattern::Path(pattern),
                Access::Write(path, Edit::Change(Change::CreateDirectory)),
            ) if self.verdict == Verdict::Allow => {
                pattern.matches(path) || pattern.roots().iter().any(|root| root.starts_with(path))
            }
            (Pattern::Path(pattern), Access::Read(path) | Access::Write(path, _)) => {
                pattern.matches(path)
            }
            (Pattern::Words(pattern), Access::Exec(command)) => command
                .invocations()
                .any(|(program, arguments)| pattern.matches(program, arguments)),
            (Pattern::Destination(pattern), Access::Connect(to, _) | Access::Listen(to)) => {
                pattern.matches(to)
            }
            _ => false,
        };
        covers && self.matches_caller(evidence)
    }

    pub fn matches_caller(&self, evidence: &dyn Evidence) -> bool {
        self.program.as_ref().is_none_or(|wanted| {
            let names = caller_names(evidence);
            let is_named = |wanted: &str| names.iter().any(|name| wildcard(wanted, name));
            // An interpreter may be named together with its script.
            is_named(wanted) || wanted.split(' ').all(is_named)
        })
    }
}

/// Callers go by their base names.
pub fn base_name(program: &str) -> String {
    program.trim().rsplit('/').next().unwrap_or_default().to_owned()
}
