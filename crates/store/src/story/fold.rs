//! Folds a log into turns and hosts, a record at a time.

use std::io;

use jiff::SignedDuration;
use reins_audit::Reader;
use reins_model::{PromptSource, Record, RecordKind};

use super::event::{self, Event};
use super::hosts::Hosts;
use super::turn::Turn;
use crate::RunDir;

/// How far into a log its first prompt is looked for.
const OPENING_BYTES: u64 = 256 << 10;
/// An agent's hook reports a prompt within this long of the Enter that sent it.
const MAX_HOOK_DELAY: SignedDuration = SignedDuration::from_secs(10);

/// What a run's log says so far. Only the journal knows each turn's files.
#[derive(Clone, Default)]
pub struct Story {
    /// Oldest first. What came before the first prompt is a turn of its own.
    pub turns: Vec<Turn>,
    /// Those of the whole run.
    pub hosts: Hosts,
    /// The latest prompt or command.
    pub activity: Option<String>,
}

impl Story {
    /// Reads on to the end of the log, or until about `max_bytes` more have been read.
    pub fn read(&mut self, log: &mut Reader, max_bytes: u64) -> io::Result<()> {
        let end = log.offset().saturating_add(max_bytes);
        while log.offset() < end
            && let Some((record, _)) = log.next_record_where(&event::has_marker)?
        {
            self.add(&record);
        }
        Ok(())
    }

    /// Takes the next record.
    pub fn add(&mut self, record: &Record<'_>) {
        self.hosts.add(record);
        let event = Event::of(record);
        if let Some(Event::Prompt(source)) = event {
            self.add_prompt(record, source);
            return;
        }
        if self.turns.is_empty() {
            // The log's first line is damaged.
            self.turns.push(Turn::new(&Record { seq: 1, ..record.clone() }, PromptSource::Start));
        }
        let Some(turn) = self.turns.last_mut() else { return };
        match event {
            Some(Event::Command(command)) => {
                turn.add_command(record.seq, command);
                self.activity = Some(format!("$ {command}"));
            }
            Some(Event::Refusal) => turn.add_refusal(record),
            Some(Event::Connection) => turn.hosts.add(record),
            None if record.kind() == RecordKind::Failed => turn.hosts.add(record),
            _ => {}
        }
    }

    /// The text of the first prompt that has any.
    pub fn first_prompt(&self) -> Option<&str> {
        let prompts = self.turns.iter().filter(|turn| turn.source != PromptSource::Start);
        prompts.map(|turn| turn.label.as_str()).find(|label| !label.is_empty())
    }

    fn add_prompt(&mut self, record: &Record<'_>, source: PromptSource) {
        if source != PromptSource::Start && !record.target.is_empty() {
            self.activity = Some(record.target.to_string());
        }
        match self.turns.last_mut() {
            Some(turn) if source == PromptSource::Hook && reports_enter(record, turn) => {
                turn.source = source;
                turn.label = record.target.to_string();
            }
            _ => self.turns.push(Turn::new(record, source)),
        }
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
    turn.source == PromptSource::Enter
        && turn.command_count == 0
        && hook.time.duration_since(turn.time) < MAX_HOOK_DELAY
}
