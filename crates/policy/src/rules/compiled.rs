//! A rule or an answer, ready to be matched.

use std::path::PathBuf;

use reins_model::{Change, Evidence, Kind, Reason, Rule, Verdict, wildcard};

use crate::access::{Access, Edit};
use crate::command::caller_names;
use crate::pattern::database::DatabasePattern;
use crate::pattern::{
    Anchors, DestinationPattern, GrantPattern, PathPattern, ToolPattern, WordsPattern, typos,
};

/// A verdict that does not come from the score, and the rule that gave it.
pub type Decision = (Verdict, Option<Reason>);

#[derive(Clone, Debug)]
enum Pattern {
    Path(PathPattern),
    Words(WordsPattern),
    Destination(DestinationPattern),
    Database(DatabasePattern),
    Tool(ToolPattern),
    Grant(GrantPattern),
}

#[derive(Clone, Debug)]
pub struct CompiledRule {
    pub verdict: Verdict,
    pub text: Rule,
    /// A name that the caller must go by. It may hold wildcards.
    pub program: Option<String>,
    pub reason: Option<String>,
    pattern: Pattern,
}

impl CompiledRule {
    /// A rule that a person wrote, which is also checked for typos.
    pub fn typed(verdict: Verdict, text: Rule, anchors: &Anchors) -> Result<Self, String> {
        let checked = match text.kind {
            Kind::Read | Kind::Write => typos::check_path(&text.pattern),
            Kind::Tool | Kind::Container => Ok(()),
            Kind::Exec => typos::check_command(&text.pattern),
            Kind::Connect | Kind::Listen | Kind::Sql => {
                text.pattern.strip_prefix("unix:").map_or(Ok(()), typos::check_path)
            }
        };
        checked.map_err(|cause| format!("bad pattern in `{text}`: {cause}"))?;
        Self::new(verdict, text, anchors)
    }

    pub fn new(verdict: Verdict, text: Rule, anchors: &Anchors) -> Result<Self, String> {
        let source = text.pattern.as_str();
        let pattern = match text.kind {
            _ if source.trim().is_empty() => Err("it is empty".to_owned()),
            Kind::Read | Kind::Write => {
                PathPattern::parse(source, anchors, verdict).map(Pattern::Path)
            }
            Kind::Exec => WordsPattern::parse(source).map(Pattern::Words),
            Kind::Tool => ToolPattern::parse(source).map(Pattern::Tool),
            Kind::Container => GrantPattern::parse(source, anchors, verdict).map(Pattern::Grant),
            Kind::Sql => DatabasePattern::parse(source, anchors, verdict).map(Pattern::Database),
            Kind::Connect | Kind::Listen => {
                DestinationPattern::parse(source, anchors, verdict).map(Pattern::Destination)
            }
        };
        let pattern = pattern.map_err(|cause| format!("bad pattern in `{text}`: {cause}"))?;
        let program = text.program.as_deref().map(base_name);
        Ok(Self { verdict, text, program, reason: None, pattern })
    }

    /// `what` is the word for it: `rule` or `answer`.
    pub fn decision(&self, what: &str) -> Decision {
        let source = format!("{} {}", self.text.keyword(self.verdict), self.text);
        let text =
            self.reason.clone().unwrap_or_else(|| format!("your {what} `{source}` covers it"));
        (self.verdict, Some(Reason { source, score: 0.0, text }))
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
            Some(pattern) if denies_reading && self.is_for_all() && pattern.is_literal() => {
                pattern.roots()
            }
            _ => &[],
        }
    }

    /// Whether it is limited to no program and no role.
    pub fn is_for_all(&self) -> bool {
        self.program.is_none() && self.text.role.is_none()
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
        let is_about_connecting =
            self.text.credential().is_none() || self.verdict == Verdict::Allow;
        self.text.change().is_none() && is_about_connecting && self.matches_target(access, evidence)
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
            (Pattern::Grant(pattern), Access::Grant(grant)) => pattern.matches(grant, self.verdict),
            (Pattern::Tool(pattern), Access::Tool(call)) => pattern.matches(call),
            (Pattern::Words(pattern), Access::Exec(command)) => command
                .invocations()
                .any(|(program, arguments)| pattern.matches(program, arguments)),
            (Pattern::Destination(pattern), Access::Connect(to, _) | Access::Listen(to)) => {
                pattern.matches(to)
            }
            _ => false,
        };
        covers && (self.matches_caller(evidence) || self.covers_own_folder(access, evidence))
    }

    /// A rule that lets a package be installed somewhere also lets its script build there.
    fn covers_own_folder(&self, access: &Access<'_>, evidence: &dyn Evidence) -> bool {
        let (Access::Read(path) | Access::Write(path, _)) = access else { return false };
        self.is_for_all()
            && evidence.principal().folders.iter().any(|folder| path.starts_with(folder))
    }

    pub fn matches_caller(&self, evidence: &dyn Evidence) -> bool {
        if !self.text.covers(self.verdict, &evidence.principal()) {
            return false;
        }
        // An answer's program is matched exactly, by the policy.
        self.text.program.is_some()
            || self.program.as_ref().is_none_or(|wanted| {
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

/// The rule as an item of a policy's `rules`.
pub fn rule_as_yaml(verdict: Verdict, rule: &Rule) -> String {
    let mut subject = format!("{}: {}", rule.kind.as_str(), yaml_string(&rule.typed_pattern()));
    if let Some(program) = &rule.program {
        subject += &format!(", program: {}", yaml_string(program));
    }
    if let Some(role) = rule.role {
        subject += &format!(", role: {}", role.as_str());
    }
    if let Some(package) = &rule.package {
        subject += &format!(", package: {}", yaml_string(package));
    }
    format!("- {}: {{{subject}}}", rule.keyword(verdict))
}

fn yaml_string(text: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        _ if character.is_alphanumeric() => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
