//! What a person can answer.

use serde::{Deserialize, Serialize};

use crate::Question;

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

/// Yes or no, and how much that covers.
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
    /// Where it was given, for the log.
    pub from: String,
}

impl Decision {
    /// What a key means, at the prompt and in the review.
    pub fn from_key(key: char, widen: bool, from: &str) -> Option<Self> {
        let scope = match key {
            'y' => Scope::Once,
            'r' => Scope::Run,
            'a' => Scope::Always,
            'n' if widen => Scope::Run,
            'n' | 'k' => Scope::Once,
            _ => return None,
        };
        let allow = matches!(key, 'y' | 'r' | 'a');
        Some(Self { allow, scope, widen, kill: key == 'k', from: from.to_owned() })
    }
}

/// A person's whole answer to a question.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Response {
    /// Yes or no.
    #[serde(flatten)]
    pub decision: Decision,
    /// What the agent should do instead. It is passed on to the model.
    #[serde(default)]
    pub message: Option<String>,
    /// Whether a yes gives only the masked copy of the file.
    #[serde(default)]
    pub masked: bool,
}

impl Response {
    /// Allows the action once.
    pub fn allow() -> Self {
        Decision { allow: true, ..Decision::default() }.into()
    }

    /// Gives the masked copy of the file once.
    pub fn masked() -> Self {
        Self { masked: true, ..Self::allow() }
    }

    /// What a key means for this question, at the prompt and in the review.
    pub fn from_key(key: char, question: &Question, widen: bool, from: &str) -> Option<Self> {
        if key == 'm' && question.can_mask {
            // The copy gives nothing away, so there is no call to ask again.
            return Some(Self::masked().lasting(Scope::Run).given_at(from));
        }
        Decision::from_key(key, widen, from).map(Self::from)
    }

    /// Denies the action once.
    pub fn deny() -> Self {
        Decision::default().into()
    }

    /// Makes the answer last.
    pub fn lasting(mut self, scope: Scope) -> Self {
        self.decision.scope = scope;
        self
    }

    /// Adds a message for the model. A blank one is dropped.
    pub fn with_message(mut self, message: &str) -> Self {
        let message = message.trim();
        if !message.is_empty() {
            self.message = Some(message.to_owned());
        }
        self
    }

    /// Names where the answer was given.
    pub fn given_at(mut self, place: &str) -> Self {
        self.decision.from = place.to_owned();
        self
    }
}

impl From<Decision> for Response {
    fn from(decision: Decision) -> Self {
        Self { decision, message: None, masked: false }
    }
}
