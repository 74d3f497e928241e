//! The points that undo can go back to: prompts, the commands beneath them, and those made by hand.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use reins_history::CheckpointKind;
use reins_model::{Action, PromptSource, Record, RecordKind};

use super::commands::Commands;
use super::effects::Effects;
use super::versions::Versions;
use crate::decide::RunContext;
use crate::guards::observer::{Observer, Performed};
use crate::support::OrWarn;

const MAX_LABEL_BYTES: usize = 300;

/// Changes the run's files without the supervisor, as a container does.
pub trait OutsideWriter: Send + Sync {
    /// Journals what it has changed so far.
    fn record_changes(&self);

    /// Until the result is dropped, it takes no change for its own.
    fn pause_for_undo(&self) -> Box<dyn Paused + '_>;
}

/// See [`OutsideWriter::pause_for_undo`].
pub trait Paused {}

pub struct Checkpoints {
    run: Arc<RunContext>,
    versions: Arc<Versions>,
    effects: Arc<Effects>,
    pub commands: Commands,
    pub outside: OnceLock<Weak<dyn OutsideWriter>>,
    /// Whether there has been an undo that the model has not been told of.
    pub has_undone: AtomicBool,
    /// Whether the agent's hook has reported a prompt.
    has_prompt_hook: AtomicBool,
}

impl Checkpoints {
    pub fn new(run: Arc<RunContext>, versions: Arc<Versions>, effects: Arc<Effects>) -> Self {
        let commands = Commands::new(run.clone());
        Self {
            run,
            versions,
            effects,
            commands,
            outside: OnceLock::new(),
            has_undone: AtomicBool::new(false),
            has_prompt_hook: AtomicBool::new(false),
        }
    }

    /// The person has sent `line` to the agent, which has not seen it yet.
    pub fn at_enter(&self, line: &str) {
        // With working hooks, a bare Enter is a choice in one of the agent's menus.
        if line.is_empty() && self.has_prompt_hook() {
            return;
        }
        self.add(PromptSource::Enter, CheckpointKind::Enter, line)
            .or_warn(&self.run.reporter, "make a checkpoint");
    }

    pub fn at_prompt(&self, text: &str) {
        self.has_prompt_hook.store(true, Ordering::Relaxed);
        // The relay has marked the person's prompts. The hook also reports the agent's own, as for a title.
        if !self.run.policy.is_in_editor {
            self.add_prompt(text);
        }
    }

    pub fn has_prompt_hook(&self) -> bool {
        self.has_prompt_hook.load(Ordering::Relaxed)
    }

    pub fn add_prompt(&self, text: &str) {
        self.run.policy.observe_work();
        self.add(PromptSource::Hook, CheckpointKind::Prompt, text)
            .or_warn(&self.run.reporter, "make a checkpoint");
    }

    pub fn by_hand(&self, label: &str) -> Result<(), String> {
        self.add(PromptSource::Manual, CheckpointKind::Manual, label)
            .map_err(|error| format!("the run's log cannot be written: {error}"))
    }

    /// A program has started, which may be one of the agent's commands.
    pub fn at_exec(&self, exec: &Record<'_>) {
        let Some(command) = exec.command() else { return };
        self.run.policy.observe_work();
        self.versions.at_command(exec);
        self.versions.log.recorder.checkpoint(exec.seq, CheckpointKind::Command, command);
    }

    /// Records what has happened and is not recorded yet, so that it counts for the current prompt.
    pub fn catch_up(&self) {
        self.record_others();
        self.versions.catch_up();
    }

    /// Records what no trapped call tells of.
    fn record_others(&self) {
        self.effects.record_ended();
        if let Some(outside) = self.outside() {
            outside.record_changes();
        }
    }

    fn outside(&self) -> Option<Arc<dyn OutsideWriter>> {
        self.outside.get()?.upgrade()
    }

    /// Lets `undo` work on the live run's files.
    pub fn during_undo<T>(&self, undo: impl FnOnce() -> T) -> T {
        self.record_others();
        let outside = self.outside();
        let _paused = outside.as_ref().map(|outside| outside.pause_for_undo());
        let outcome = self.versions.during_undo(undo);
        self.has_undone.store(true, Ordering::SeqCst);
        outcome
    }

    fn add(&self, source: PromptSource, kind: CheckpointKind, text: &str) -> std::io::Result<()> {
        self.record_others();
        self.versions.at_prompt();
        // Redact first: a secret that is cut in half would no longer be recognised.
        let text = self.run.policy.redact(text);
        let mut label = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if label.len() > MAX_LABEL_BYTES {
            label.truncate(label.floor_char_boundary(MAX_LABEL_BYTES));
            label.push('…');
        }
        let mut record = Record::note(RecordKind::Prompt.as_str(), &label);
        record.change = Some(source.as_str().into());
        let seq = self.run.log.append(&mut record)?;
        self.versions.log.recorder.checkpoint(seq, kind, &label);
        Ok(())
    }
}

impl Observer for Checkpoints {
    fn performed(&self, &Performed { action, record, .. }: &Performed<'_>) {
        if let (Action::Exec { .. }, Some(exec)) = (action, record) {
            self.at_exec(exec);
        }
    }
}
