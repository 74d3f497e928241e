//! What a record means to a person.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use reins_model::{PromptSource, Record, RecordKind, Verdict};

const EFFECT_MARKER: &str = r#""action":"effect""#;
/// The line of every event but a change holds one of these. JSON escapes the quotes of any text.
const MARKERS: [&str; 11] = [
    r#""action":"start""#,
    r#""action":"prompt""#,
    r#""action":"connect""#,
    r#""action":"failed""#,
    r#""action":"exit""#,
    r#""action":"tool""#,
    r#""action":"container""#,
    EFFECT_MARKER,
    r#""change":"command""#,
    r#""verdict":"ask""#,
    r#""verdict":"deny""#,
];

/// A record that views tell of. Its `target` says what it is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// The run or a prompt began.
    Prompt(PromptSource),
    /// One of the model's commands started.
    Command(&'a str),
    /// The command whose record is `of` ended with this status.
    Exit(i32),
    /// Something that undo cannot reach was let through. `change` says what.
    Effect,
    /// A file was written, removed, renamed or linked.
    Change,
    /// A connection was let through.
    Connection,
    /// A call to an MCP server's tool was let through.
    ToolCall,
    /// This container was started.
    Container(&'a str),
    /// Something was stopped.
    Refusal,
}

impl<'a> Event<'a> {
    /// `None` for the rest, and for what the agent does by itself.
    pub fn of(record: &'a Record<'_>) -> Option<Self> {
        use RecordKind::{Connect, Delete, Effect, Exec, Exit, Link, Prompt, Rename, Start, Write};
        if record.is_housekeeping() {
            return None;
        }
        if record.is_refusal() {
            return Some(Self::Refusal);
        }
        match record.kind() {
            Start => Some(Self::Prompt(PromptSource::Start)),
            Prompt => Some(Self::Prompt(PromptSource::of(record))),
            Exec => record.command().map(Self::Command),
            Exit => record.status.map(Self::Exit),
            RecordKind::Tool => Some(Self::ToolCall),
            Effect => Some(Self::Effect),
            Write | Delete | Rename | Link if record.verdict.is_some() => Some(Self::Change),
            Connect if !is_to_model_host(record) => Some(Self::Connection),
            RecordKind::Container if record.change.as_deref() == Some("start") => {
                record.target.strip_prefix("start container ").map(Self::Container)
            }
            _ => None,
        }
    }
}

/// Whether a line of the log may be an event other than a change. Most are not, and need no parsing.
pub fn has_marker(line: &[u8]) -> bool {
    static SEARCH: LazyLock<AhoCorasick> =
        LazyLock::new(|| AhoCorasick::new(MARKERS).expect("a few short patterns"));
    SEARCH.is_match(line)
}

/// The same, for effects alone.
pub fn may_be_effect(line: &[u8]) -> bool {
    static SEARCH: LazyLock<AhoCorasick> =
        LazyLock::new(|| AhoCorasick::new([EFFECT_MARKER]).expect("one short pattern"));
    SEARCH.is_match(line)
}

fn is_to_model_host(record: &Record<'_>) -> bool {
    record.verdict == Some(Verdict::Allow)
        && record.reasons.iter().any(|reason| reason.source == "profile")
}
