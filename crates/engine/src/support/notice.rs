//! What a run tells the program that started it.

use std::sync::{Arc, Weak};

use reins_control::embedding::Secrets;
use reins_model::Question;

/// Something that the user should hear. Its text may come from the run, and must be escaped.
#[derive(Clone, Debug)]
pub enum Notice {
    /// The run with this id has its folder and control socket, and its command is about to begin.
    Started(String),
    /// What the agent calls its session.
    Session(String),
    /// A protection is missing, or reins has stepped in.
    Warning(String),
    /// A hint, which `--quiet` leaves out.
    Advice(String),
    /// A question has opened.
    Question(Box<Question>),
    /// Something was refused. The caller has been told, and the summary will count it.
    Refusal(String),
    /// The MCP servers that an editor gave, with a placeholder for each secret.
    MaskedServers(serde_json::Map<String, serde_json::Value>),
    /// Masks what an editor gives its agent later, for as long as the run lasts.
    Masker(Weak<dyn MaskSecrets>),
    /// One line of the summary at the end of the run.
    Summary(String),
}

/// Keeps secrets outside a run.
pub trait MaskSecrets: Send + Sync {
    /// Returns them with placeholders, which the run makes real where each belongs.
    fn mask(&self, secrets: Secrets) -> Secrets;
}

/// Receives notices, from any of the run's threads.
pub type NoticeSink = Arc<dyn Fn(Notice) + Send + Sync>;
