//! One line of a run's log.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{HOUSEKEEPING, Reason, RecordKind, Rule, Verdict};

/// The `change` of an `exec` that starts a command.
const COMMAND: &str = "command";
/// The `change` of a `rename` whose new name was in use.
const REPLACE: &str = "replace";

/// What came of a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// It went ahead.
    Approved,
    /// A person said no.
    Denied,
    /// Time ran out, or the caller stopped waiting.
    Expired,
    /// Nobody was there to ask.
    Unattended,
}

impl Answer {
    /// The word in a record.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Approved => "approved",
            Self::Denied => "denied",
            Self::Expired => "expired",
            Self::Unattended => "unattended",
        }
    }
}

/// One thing that happened. docs/log.md explains each field.
#[allow(missing_docs)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record<'a> {
    pub seq: u64,
    pub time: Timestamp,
    pub pid: i32,
    pub program: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<crate::Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    pub action: Cow<'a, str>,
    pub target: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_by: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
    pub score: f64,
    pub reasons: Cow<'a, [Reason]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttled_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_throttle: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

impl<'a> Record<'a> {
    /// A record of the supervisor's own, which judges nothing.
    pub fn note(action: &'a str, target: impl Into<Cow<'a, str>>) -> Self {
        Self {
            pid: std::process::id() as i32,
            program: "reins".into(),
            action: action.into(),
            target: target.into(),
            ..Self::default()
        }
    }

    /// What it is about.
    pub fn kind(&self) -> RecordKind {
        RecordKind::of_action(&self.action)
    }

    /// The install script or MCP server that acted, as a phrase.
    pub fn acting_for(&self) -> Option<String> {
        let name = self.package.as_ref().or(self.server.as_ref())?;
        Some(self.role?.phrase(Some(name)))
    }

    /// Whether the action was stopped.
    pub fn is_refusal(&self) -> bool {
        self.verdict == Some(Verdict::Deny) && self.answer.is_none()
            || !self.masked && self.answer.is_some_and(|answer| answer != Answer::Approved)
    }

    /// Whether it is something that the agent tried by itself, and was quietly denied.
    pub fn is_housekeeping(&self) -> bool {
        self.reasons.first().is_some_and(|reason| reason.source == HOUSEKEEPING)
    }

    /// The model's command, if this is the `exec` that starts one.
    pub fn command(&self) -> Option<&str> {
        if self.change.as_deref() != Some(COMMAND) {
            return None;
        }
        Some(self.script.as_deref().unwrap_or(&self.target))
    }

    /// Marks an `exec` as the start of one of the model's commands.
    pub fn set_command(&mut self, command: String) {
        self.change = Some(COMMAND.into());
        if command != self.target {
            self.script = Some(command);
        }
    }

    /// Whether it is a rename whose new name was in use.
    pub fn replaces_target(&self) -> bool {
        self.change.as_deref() == Some(REPLACE)
    }

    /// Marks a rename as one whose new name is in use.
    pub fn set_replaces_target(&mut self) {
        self.change = Some(REPLACE.into());
    }

    /// A copy that borrows nothing.
    pub fn to_owned_record(&self) -> Record<'static> {
        let own = |text: &str| Cow::Owned(text.to_owned());
        Record {
            program: own(&self.program),
            action: own(&self.action),
            target: own(&self.target),
            from: self.from.as_deref().map(own),
            change: self.change.as_deref().map(own),
            answered_by: self.answered_by.as_deref().map(own),
            reasons: self.reasons.to_vec().into(),
            rules: self.rules.clone(),
            script: self.script.clone(),
            arguments: self.arguments.clone(),
            package: self.package.clone(),
            server: self.server.clone(),
            sha256: self.sha256.clone(),
            error: self.error.clone(),
            signature: self.signature.clone(),
            ..*self
        }
    }
}
