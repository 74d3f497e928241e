//! How reins learns that a prompt has begun.

use std::time::Duration;

use serde::Serialize;

use crate::Record;

const MAX_HOOK_DELAY: Duration = Duration::from_secs(10);

/// The `change` of a `prompt` record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PromptSource {
    /// The run began.
    Start,
    /// The agent's hook reported it.
    Hook,
    /// The person pressed Enter.
    Enter,
    /// `reins checkpoint`.
    Manual,
}

impl PromptSource {
    /// Whether a hook that comes `delay` after an Enter reports the prompt that the Enter sent. The
    /// journal and every view of the log must agree on this.
    pub fn hook_reports_enter(delay: Duration, has_command_between: bool) -> bool {
        delay < MAX_HOOK_DELAY && !has_command_between
    }

    /// The word in a record.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Hook => "hook",
            Self::Enter => "enter",
            Self::Manual => "manual",
        }
    }

    /// That of a `prompt` record.
    pub fn of(record: &Record<'_>) -> Self {
        let is_named = |source: &Self| record.change.as_deref() == Some(source.as_str());
        [Self::Hook, Self::Manual].into_iter().find(is_named).unwrap_or(Self::Enter)
    }
}
