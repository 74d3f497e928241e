//! Folds a log into turns, a record at a time.

use std::io;
use std::ops::Range;
use std::path::Path;

use reins_audit::Reader;
use reins_git::is_inside_git_folder;
use reins_model::{PromptSource, Record, RecordKind};

use super::event::{self, Event};
use super::expiry::Expiry;
use super::turn::Turn;
use crate::RunDir;

/// How far into a log its first prompt is looked for.
const OPENING_BYTES: u64 = 256 << 10;
const MAX_EXPIRIES: usize = 20;

/// What a run's log says so far. Only the journal knows each turn's files.
#[derive(Clone, Default)]
pub struct Story {
    /// Oldest first. What came before the first prompt is a turn of its own.
    pub turns: Vec<Turn>,
    /// The latest prompt or command.
    pub activity: Option<String>,
    /// The latest questions that nobody answered, newest first and each thing once.
    pub expiries: Vec<Expiry>,
    /// The turns that begin at these records get their commands, hosts, refusals and effects.
    pub(super) detailed: Range<u64>,
    pub(super) workspace: String,
}

impl Story {
    /// Reads on to the end of the log, or until about `max_bytes` more have been read.
    pub fn read(&mut self, log: &mut Reader, max_bytes: u64) -> io::Result<()> {
        let end = log.offset().saturating_add(max_bytes);
        while log.offset() < end {
            // A change matters only where it shows that an Enter sent a prompt.
            let needs_change = self
                .turns
                .last()
                .is_some_and(|turn| turn.source == PromptSource::Enter && !turn.has_work);
            let is_wanted = |line: &[u8]| needs_change || event::has_marker(line);
            let Some((record, line)) = log.next_record_where(&is_wanted)? else { break };
            let length = line.len() as u64;
            self.add(&record, log.offset() - length);
        }
        Ok(())
    }

    fn add(&mut self, record: &Record<'_>, offset: u64) {
        if let Some(expiry) = Expiry::of(record) {
            self.expiries.retain(|old| old.action != expiry.action || old.target != expiry.target);
            self.expiries.insert(0, expiry);
            self.expiries.truncate(MAX_EXPIRIES);
        }
        let event = Event::of(record);
        if let Some(Event::Prompt(source)) = event {
            self.add_prompt(record, source, offset);
            return;
        }
        if self.turns.is_empty() {
            // The log's first line is damaged.
            let start = Record { seq: 1, time: record.time, ..Record::default() };
            self.turns.push(Turn::new(&start, PromptSource::Start));
        }
        let Some(turn) = self.turns.last_mut() else { return };
        match event {
            Some(Event::Command(command)) => {
                turn.has_work = true;
                turn.command_count += 1;
                self.activity = Some(format!("$ {command}"));
            }
            // A container in the background is no sign that Enter sent a prompt.
            Some(Event::Effect) if record.change.as_deref() == Some("volume") => {}
            Some(Event::Refusal | Event::Effect | Event::ToolCall | Event::Container(_)) => {
                turn.has_work = true
            }
            Some(Event::Change) => {
                let path = Path::new(&*record.target);
                let is_work = path.starts_with(&self.workspace) && !is_inside_git_folder(path);
                turn.has_work |= is_work || record.answer.is_some();
            }
            _ => {}
        }
        match event {
            Some(Event::Exit(status)) => self.add_exit(record.of.unwrap_or(0), status),
            _ if !self.detailed.contains(&turn.seq) => {}
            Some(Event::Command(command)) => turn.add_command(record.seq, command),
            Some(Event::Refusal) => turn.add_refusal(record),
            Some(Event::Effect) => turn.add_effect(record),
            Some(Event::ToolCall) => turn.add_tool_call(record),
            Some(Event::Container(container)) => turn.add_container(container),
            Some(Event::Connection) => turn.hosts.add(record),
            None if record.kind() == RecordKind::Failed => turn.hosts.add(record),
            _ => {}
        }
    }

    /// A command may outlast its turn.
    fn add_exit(&mut self, seq: u64, status: i32) {
        let turn = self.turns.iter_mut().rfind(|turn| turn.seq <= seq);
        if let Some(command) =
            turn.and_then(|turn| turn.commands.iter_mut().rfind(|each| each.seq == seq))
        {
            command.status = Some(status);
        }
    }

    /// The text of the first prompt that has any.
    pub fn first_prompt(&self) -> Option<&str> {
        let prompts = self.turns.iter().filter(|turn| turn.source != PromptSource::Start);
        prompts.map(|turn| turn.label.as_str()).find(|label| !label.is_empty())
    }

    fn add_prompt(&mut self, record: &Record<'_>, source: PromptSource, offset: u64) {
        if source == PromptSource::Start {
            self.workspace = record.from.as_deref().unwrap_or_default().to_owned();
        } else if !record.target.is_empty() {
            self.activity = Some(record.target.to_string());
        }
        if let Some(turn) = self.turns.last_mut() {
            if source == PromptSource::Hook && reports_enter(record, turn) {
                turn.source = source;
                turn.label = record.target.to_string();
                return;
            }
            turn.last_seq = record.seq.saturating_sub(1);
        }
        self.turns.push(Turn { offset, ..Turn::new(record, source) });
    }
}

impl RunDir {
    /// The text of its first prompt, if that came near the start of its log.
    pub fn first_prompt(&self) -> Option<String> {
        let mut story = Story::default();
        let mut log = self.log().ok()?.skipping_damage();
        story.read(&mut log, OPENING_BYTES).ok()?;
        story.first_prompt().map(str::to_owned)
    }
}

/// Whether a hook's record reports the prompt that the Enter which began `turn` sent.
fn reports_enter(hook: &Record<'_>, turn: &Turn) -> bool {
    let delay = hook.time.duration_since(turn.time).unsigned_abs();
    turn.source == PromptSource::Enter
        && PromptSource::hook_reports_enter(delay, turn.command_count > 0)
}
