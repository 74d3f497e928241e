//! The points that undo can go back to: prompts, the commands beneath them, and those made by hand.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use reins_audit::Log;
use reins_history::{CheckpointKind, Recorder};
use reins_model::{PromptSource, Record, RecordKind};
use reins_policy::Policy;
use reins_sys::LogError;

const MAX_LABEL_BYTES: usize = 300;

pub struct Checkpoints {
    recorder: Arc<Recorder>,
    policy: Arc<Policy>,
    log: Arc<Log>,
    /// Whether the agent's hook has reported a prompt.
    has_hooks: AtomicBool,
}

impl Checkpoints {
    pub fn new(recorder: Arc<Recorder>, policy: Arc<Policy>, log: Arc<Log>) -> Self {
        Self { recorder, policy, log, has_hooks: AtomicBool::new(false) }
    }

    /// The person has sent `line` to the agent, which has not seen it yet.
    pub fn at_enter(&self, line: &str) {
        // With working hooks, a bare Enter is a choice in one of the agent's menus.
        if line.is_empty() && self.has_hooks.load(Ordering::Relaxed) {
            return;
        }
        self.add(PromptSource::Enter, CheckpointKind::Enter, line).log_error("make a checkpoint");
    }

    pub fn at_prompt(&self, text: &str) {
        self.has_hooks.store(true, Ordering::Relaxed);
        self.policy.observe_work();
        self.add(PromptSource::Hook, CheckpointKind::Prompt, text).log_error("make a checkpoint");
    }

    pub fn by_hand(&self, label: &str) -> Result<(), String> {
        self.add(PromptSource::Manual, CheckpointKind::Manual, label)
            .map_err(|error| format!("the run's log cannot be written: {error}"))
    }

    /// One of the agent's commands has started.
    pub fn at_command(&self, exec: &Record<'_>, command: &str) {
        self.policy.observe_work();
        self.recorder.checkpoint(exec.seq, CheckpointKind::Command, command);
    }

    fn add(&self, source: PromptSource, kind: CheckpointKind, text: &str) -> std::io::Result<()> {
        // Redact first: a secret that is cut in half would no longer be recognised.
        let text = self.policy.redact(text);
        let mut label = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if label.len() > MAX_LABEL_BYTES {
            label.truncate(label.floor_char_boundary(MAX_LABEL_BYTES));
            label.push('…');
        }
        let mut record = Record::note(RecordKind::Prompt.as_str(), &label);
        record.change = Some(source.as_str().into());
        let seq = self.log.append(&mut record)?;
        self.recorder.checkpoint(seq, kind, &label);
        Ok(())
    }
}
