//! One prompt, and what came of it.

use std::fmt;

use jiff::Timestamp;
use reins_history::UndoState;
use reins_model::{Answer, PromptSource, Record};
use serde::Serialize;

use super::hosts::Hosts;
use super::moved_ref::MovedRef;
use crate::command_text;

/// A turn keeps this many commands, files, refusals and effects, and counts the rest.
pub const MAX_LISTED: usize = 200;

/// One prompt, and what came of it. Its text comes from the run, and must be escaped when shown.
#[derive(Clone, Debug, Serialize)]
pub struct Turn {
    /// Its place among the repository's prompts, from 1. What came before a run's first has none.
    pub number: Option<usize>,
    /// The id of its run.
    pub run: String,
    /// Its first record. Undoing to this takes back the turn and all that followed.
    pub seq: u64,
    /// When it began.
    pub time: Timestamp,
    /// How it was noticed.
    pub source: PromptSource,
    /// The prompt's text, without secrets. It may be empty.
    pub label: String,
    /// The model's commands, in order.
    pub commands: Vec<TurnCommand>,
    /// How many commands there were, listed or not.
    pub command_count: usize,
    /// Its calls to the tools of MCP servers, in order.
    pub tool_calls: Vec<TurnToolCall>,
    /// How many calls there were, listed or not.
    pub tool_call_count: usize,
    /// The files that it changed, apart from git's own.
    pub files: Vec<TurnFile>,
    /// How many files there were, listed or not.
    pub file_count: usize,
    /// How many of those are ignored files or build output.
    pub build_output_count: usize,
    /// The folders that hold them.
    pub build_output_places: String,
    /// Whether it changed a repository's commits, refs or index. Only a prompt's turn can tell.
    pub changes_git: bool,
    /// Whether all that it changed has been undone.
    pub is_undone: bool,
    /// Whether only some of it has.
    pub is_partly_undone: bool,
    /// The branches and tags that it moved, with their commits.
    pub refs: Vec<MovedRef>,
    /// The hosts that it was let through to, apart from the agent's model host.
    #[serde(flatten)]
    pub hosts: Hosts,
    /// The containers that it started, each as its name and its image in brackets.
    pub containers: Vec<String>,
    /// What was refused, each thing once.
    pub refusals: Vec<TurnRefusal>,
    /// What it did that undo cannot reach, each thing once.
    pub effects: Vec<TurnEffect>,
    /// How many such things there were, repeated or not listed included.
    pub effect_count: usize,
    /// Its last record, or the greatest number if no turn follows it.
    #[serde(skip)]
    pub last_seq: u64,
    /// The journal's checkpoint for it, once its files are known and if it has any.
    pub checkpoint: Option<u64>,
    /// Those of its commands that changed something.
    #[serde(skip)]
    pub undo_points: Vec<UndoPoint>,
    /// Where the log is to be read from, to find its first record.
    #[serde(skip)]
    pub(super) offset: u64,
    /// Whether a command, a question or a change to the workspace followed it.
    #[serde(skip)]
    pub(super) has_work: bool,
}

/// A command, without the agent's shell wrapper.
#[derive(Clone, Debug, Serialize)]
pub struct TurnCommand {
    /// Its record.
    pub seq: u64,
    /// Its text.
    pub command: String,
    /// How it ended, if that is known.
    pub status: Option<i32>,
}

/// A call to a tool of an MCP server.
#[derive(Clone, Debug, Serialize)]
pub struct TurnToolCall {
    /// Its record.
    pub seq: u64,
    /// `SERVER/TOOL`.
    pub tool: String,
    /// Its arguments as JSON, if it has any.
    pub arguments: Option<String>,
}

/// A command that undo can go back to.
#[derive(Clone, Debug)]
pub struct UndoPoint {
    /// Its record.
    pub seq: u64,
    /// When it began. Format 1 does not say.
    pub time: Option<Timestamp>,
    /// Its text.
    pub command: String,
    /// The first few files that it changed, apart from build output.
    pub files: Vec<String>,
    /// How many there were, build output included.
    pub file_count: usize,
    /// Whether it changed a repository's commits, refs or index.
    pub changes_git: bool,
    /// How much of that has been undone.
    pub state: UndoState,
}

/// Something that undo cannot reach.
#[derive(Clone, Debug, Serialize)]
pub struct TurnEffect {
    /// Its first record.
    pub seq: u64,
    /// `push`, `publish`, `sql`, `tool`, `request` or `volume`.
    pub kind: String,
    /// What was sent, and where.
    pub target: String,
}

/// A file that a turn changed.
#[derive(Clone, Debug, Serialize)]
pub struct TurnFile {
    /// Its path, relative to the workspace if it is in there.
    pub path: String,
    /// Its path before it was moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_path: Option<String>,
    /// `added`, `removed`, `modified` or `renamed`.
    pub outcome: &'static str,
    /// The lines added, where they can be counted.
    pub added: Option<usize>,
    /// The lines removed, where they can be counted.
    pub removed: Option<usize>,
    /// Whether it is ignored, or build output. Such files are listed last.
    pub is_build_output: bool,
}

/// Something that was stopped.
#[derive(Clone, Debug, Serialize)]
pub struct TurnRefusal {
    /// Its first record.
    pub seq: u64,
    /// What was tried.
    pub action: String,
    /// On what.
    pub target: String,
    /// The install script or MCP server that tried it, as a phrase.
    pub by: Option<String>,
    /// The main reason.
    pub why: String,
    /// What came of the question, if there was one.
    pub answer: Option<Answer>,
}

impl TurnEffect {
    pub(super) fn of(record: &Record<'_>) -> Self {
        let kind = record.change.as_deref().unwrap_or_default().to_owned();
        Self { seq: record.seq, kind, target: record.target.to_string() }
    }
}

/// As a phrase, such as `pushed: main to origin`.
impl fmt::Display for TurnEffect {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.kind.as_str() {
            "push" => "pushed",
            "publish" => "published",
            "sql" => "ran SQL",
            "tool" => "called",
            "volume" => "may have written to the volume",
            _ => "sent",
        };
        write!(out, "{verb}: {}", self.target)
    }
}

impl Turn {
    pub(super) fn new(record: &Record<'_>, source: PromptSource) -> Self {
        Self {
            number: None,
            run: String::new(),
            seq: record.seq,
            time: record.time,
            source,
            label: record.target.to_string(),
            commands: Vec::new(),
            command_count: 0,
            tool_calls: Vec::new(),
            tool_call_count: 0,
            files: Vec::new(),
            file_count: 0,
            build_output_count: 0,
            build_output_places: String::new(),
            changes_git: false,
            is_undone: false,
            is_partly_undone: false,
            refs: Vec::new(),
            hosts: Hosts::default(),
            containers: Vec::new(),
            refusals: Vec::new(),
            effects: Vec::new(),
            effect_count: 0,
            last_seq: u64::MAX,
            checkpoint: None,
            undo_points: Vec::new(),
            offset: 0,
            has_work: false,
        }
    }

    pub(super) fn add_command(&mut self, seq: u64, command: &str) {
        if self.commands.len() < MAX_LISTED {
            self.commands.push(TurnCommand { seq, command: command.to_owned(), status: None });
        }
    }

    pub(super) fn add_tool_call(&mut self, record: &Record<'_>) {
        self.tool_call_count += 1;
        if self.tool_calls.len() < MAX_LISTED {
            let (tool, arguments) = (record.target.to_string(), record.arguments.clone());
            self.tool_calls.push(TurnToolCall { seq: record.seq, tool, arguments });
        }
    }

    pub(super) fn add_container(&mut self, container: &str) {
        if self.containers.len() < MAX_LISTED
            && !self.containers.iter().any(|each| each == container)
        {
            self.containers.push(container.to_owned());
        }
    }

    pub(super) fn add_refusal(&mut self, record: &Record<'_>) {
        let by = record.acting_for();
        let is_same = |known: &TurnRefusal| {
            known.action == record.action && known.target == record.target && known.by == by
        };
        if self.refusals.len() < MAX_LISTED && !self.refusals.iter().any(is_same) {
            self.refusals.push(TurnRefusal {
                seq: record.seq,
                action: record.action.to_string(),
                target: record.target.to_string(),
                by,
                why: record.reasons.first().map(|reason| reason.text.clone()).unwrap_or_default(),
                answer: record.answer,
            });
        }
    }

    pub(super) fn add_effect(&mut self, record: &Record<'_>) {
        self.effect_count += 1;
        let is_known = self.effects.iter().any(|known| known.target == record.target);
        if self.effects.len() < MAX_LISTED && !is_known {
            self.effects.push(TurnEffect::of(record));
        }
    }

    /// Whether it gets a number. Enter is also pressed in menus.
    pub(super) fn is_prompt(&self) -> bool {
        match self.source {
            PromptSource::Start => false,
            PromptSource::Enter => self.has_work,
            PromptSource::Hook | PromptSource::Manual => true,
        }
    }

    /// How much of it has been undone.
    pub fn state(&self) -> UndoState {
        match (self.is_undone, self.is_partly_undone) {
            (true, _) => UndoState::Undone,
            (false, true) => UndoState::PartlyUndone,
            (false, false) => UndoState::Standing,
        }
    }

    /// Whether its run has had no prompt.
    pub fn is_whole_run(&self) -> bool {
        self.source == PromptSource::Start && self.last_seq == u64::MAX
    }

    /// Whether a record belongs to it.
    pub fn contains(&self, seq: u64) -> bool {
        (self.seq..=self.last_seq).contains(&seq)
    }

    /// Whether it changed something that undo can reach.
    pub fn has_changes(&self) -> bool {
        self.file_count > 0 || self.changes_git
    }

    /// Its label, or some words in place of an empty one.
    pub fn title(&self) -> String {
        match (self.source, self.label.as_str()) {
            (PromptSource::Start, command) => format!("$ {}", command_text(command)),
            (PromptSource::Manual, "") => "(a checkpoint)".into(),
            (_, "") => "(a prompt)".into(),
            (_, label) => label.into(),
        }
    }
}
