//! One prompt, and what came of it.

use jiff::Timestamp;
use reins_model::{Answer, PromptSource, Record};
use serde::Serialize;

use super::hosts::Hosts;

/// A turn keeps this many commands, files and refusals, and counts the rest.
pub const MAX_LISTED: usize = 200;

/// One prompt, and what came of it. Its text comes from the run, and must be escaped when shown.
#[derive(Clone, Debug, Serialize)]
pub struct Turn {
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
    /// The files that it changed, apart from git's own.
    pub files: Vec<TurnFile>,
    /// How many files there were, listed or not.
    pub file_count: usize,
    /// Whether it changed a repository's commits, refs or index. Only a prompt's turn can tell.
    pub changes_git: bool,
    /// Whether all that it changed has been undone.
    pub is_undone: bool,
    /// The hosts that it was let through to, apart from the agent's model host.
    #[serde(flatten)]
    pub hosts: Hosts,
    /// What was refused, each thing once.
    pub refusals: Vec<TurnRefusal>,
}

/// A command, without the agent's shell wrapper.
#[derive(Clone, Debug, Serialize)]
pub struct TurnCommand {
    /// Its record.
    pub seq: u64,
    /// Its text.
    pub command: String,
}

/// A file that a turn changed.
#[derive(Clone, Debug, Serialize)]
pub struct TurnFile {
    /// Its path, relative to the workspace if it is in there.
    pub path: String,
    /// `added`, `removed`, `modified` or `renamed`.
    pub outcome: &'static str,
    /// The lines added, where they can be counted.
    pub added: Option<usize>,
    /// The lines removed, where they can be counted.
    pub removed: Option<usize>,
    /// Whether it is in a folder of build output. Such files are listed last.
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
    /// The main reason.
    pub why: String,
    /// What came of the question, if there was one.
    pub answer: Option<Answer>,
}

impl Turn {
    pub(super) fn new(record: &Record<'_>, source: PromptSource) -> Self {
        Self {
            seq: record.seq,
            time: record.time,
            source,
            label: record.target.to_string(),
            commands: Vec::new(),
            command_count: 0,
            files: Vec::new(),
            file_count: 0,
            changes_git: false,
            is_undone: false,
            hosts: Hosts::default(),
            refusals: Vec::new(),
        }
    }

    pub(super) fn add_command(&mut self, seq: u64, command: &str) {
        self.command_count += 1;
        if self.commands.len() < MAX_LISTED {
            self.commands.push(TurnCommand { seq, command: command.to_owned() });
        }
    }

    pub(super) fn add_refusal(&mut self, record: &Record<'_>) {
        let is_same =
            |known: &TurnRefusal| known.action == record.action && known.target == record.target;
        if self.refusals.len() < MAX_LISTED && !self.refusals.iter().any(is_same) {
            self.refusals.push(TurnRefusal {
                seq: record.seq,
                action: record.action.to_string(),
                target: record.target.to_string(),
                why: record.reasons.first().map(|reason| reason.text.clone()).unwrap_or_default(),
                answer: record.answer,
            });
        }
    }

    /// Enter is also pressed in menus.
    pub(super) fn is_worth_telling(&self) -> bool {
        let has_work =
            self.command_count > 0 || !self.files.is_empty() || !self.refusals.is_empty();
        has_work || matches!(self.source, PromptSource::Hook | PromptSource::Manual)
    }
}
