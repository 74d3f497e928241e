//! What a person can answer.

use serde::{Deserialize, Serialize};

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

/// A person's answer to a question. The default denies it once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Response {
    /// Whether the action goes ahead.
    pub allow: bool,
    /// For how long.
    pub scope: Scope,
    /// Whether it covers the folder, the command family or the host.
    pub widen: bool,
    /// Whether a yes gives only the masked copy of the file.
    pub masked: bool,
    /// Whether to end the run as well.
    pub kill: bool,
    /// What the agent should do instead. It is passed on to the model.
    pub message: Option<String>,
    /// Where it was given, for the log.
    pub from: String,
}

impl Response {
    /// Allows the action once.
    pub fn allow() -> Self {
        Self { allow: true, ..Self::default() }
    }

    /// Gives the masked copy of the file once.
    pub fn masked() -> Self {
        Self { masked: true, ..Self::allow() }
    }

    /// Denies the action once.
    pub fn deny() -> Self {
        Self::default()
    }

    /// Makes the answer last.
    pub fn lasting(self, scope: Scope) -> Self {
        Self { scope, ..self }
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
        self.from = place.to_owned();
        self
    }
}
