//! What a person is asked, and what they can answer.

use jiff::Timestamp;
use reins_policy::{Cause, Reason, RuleText};
use serde::{Deserialize, Serialize};

/// An action that waits for a person. Its text comes from the run, and must be escaped when shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    /// What `reins approve` takes: the start of the run's id, a dash and a number.
    pub id: String,
    /// The run.
    pub run: String,
    /// As in a record.
    pub action: String,
    /// As in a record.
    pub target: String,
    /// As in a record.
    pub from: Option<String>,
    /// As in a record.
    pub score: f64,
    /// As in a record.
    pub reasons: Vec<Reason>,
    /// The first process that asked.
    pub pid: i32,
    /// The commands that led to it, the run's first.
    pub chain: Vec<String>,
    /// The change, where it can be seen beforehand.
    pub diff: Option<String>,
    /// The rules that an answer can be remembered as.
    pub causes: Vec<Cause>,
    /// How many callers wait for it.
    pub waiting: usize,
    /// When it counts as refused.
    pub expires: Timestamp,
}

impl Question {
    /// The rules that an answer covers.
    pub fn rules(&self, widen: bool) -> Vec<RuleText> {
        let mut rules: Vec<_> = self
            .causes
            .iter()
            .map(|cause| cause.wider.as_ref().filter(|_| widen).unwrap_or(&cause.exact).clone())
            .collect();
        rules.sort();
        rules.dedup();
        rules
    }

    /// Whether there is a wider rule to offer.
    pub fn can_widen(&self) -> bool {
        self.causes.iter().any(|cause| cause.wider.is_some())
    }

    /// The whole seconds until it expires.
    pub fn seconds_left(&self) -> i64 {
        ((self.expires.duration_since(Timestamp::now()).as_millis() as i64).max(0) + 999) / 1000
    }

    /// The action and its target, as one phrase.
    pub fn title(&self) -> String {
        match &self.from {
            Some(from) => format!("{} {from} → {}", self.action, self.target),
            None => format!("{} {}", self.action, self.target),
        }
    }

    /// Sorts a flood into groups that one widened answer would settle, in order of arrival.
    pub fn group(questions: Vec<Self>) -> Vec<Vec<Self>> {
        let mut groups: Vec<Vec<Self>> = Vec::new();
        for question in questions {
            let is_alike = |other: &Self| {
                other.run == question.run
                    && question.can_widen()
                    && other.rules(true) == question.rules(true)
            };
            match groups.iter_mut().find(|group| is_alike(&group[0])) {
                Some(group) => group.push(question),
                None => groups.push(vec![question]),
            }
        }
        groups
    }
}

/// How long an answer lasts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// For the callers that wait now.
    #[default]
    Once,
    /// Until the run ends.
    Run,
    /// For every run in this workspace.
    Always,
}

/// A person's answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Decision {
    /// Whether the action goes ahead.
    pub allow: bool,
    /// For how long.
    pub scope: Scope,
    /// Whether it covers the folder, the command family or the host.
    pub widen: bool,
    /// Whether to end the run as well.
    pub kill: bool,
    /// Where it was given.
    pub from: String,
}

impl Decision {
    /// What a key means, at the prompt and in the review.
    pub fn from_key(key: char, widen: bool, from: &str) -> Option<Self> {
        let (allow, scope) = match key {
            'y' => (true, Scope::Once),
            'r' => (true, Scope::Run),
            'a' => (true, Scope::Always),
            'n' if widen => (false, Scope::Run),
            'n' | 'k' => (false, Scope::Once),
            _ => return None,
        };
        Some(Self { allow, scope, widen, kill: key == 'k', from: from.to_owned() })
    }
}
