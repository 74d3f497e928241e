//! Checkpoints as they are made. One reaches the journal only when a change follows it.

use std::time::Instant;

use reins_model::PromptSource;

use crate::journal::{self, CheckpointKind, Entry};

const MAX_UNWRITTEN: usize = 64;

/// Counts the checkpoints so far.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Epoch {
    /// Those that a person made: all but commands.
    pub prompts: u64,
    all: u64,
}

#[derive(Default)]
pub struct Checkpoints {
    pub epoch: Epoch,
    unwritten: Vec<Entry>,
    /// When the latest prompt began, if it was with an Enter, and whether a command has followed.
    last_enter: Option<(Instant, bool)>,
}

impl Checkpoints {
    pub fn take_unwritten(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.unwritten)
    }

    pub fn add(&mut self, seq: u64, kind: CheckpointKind, label: &str, now: Instant) {
        let reports_enter = kind == CheckpointKind::Prompt
            && self.last_enter.is_some_and(|(time, has_command)| {
                PromptSource::hook_reports_enter(now - time, has_command)
            });
        self.last_enter = match kind {
            CheckpointKind::Enter => Some((now, false)),
            CheckpointKind::Command => self.last_enter.map(|(time, _)| (time, true)),
            CheckpointKind::Prompt | CheckpointKind::Manual => None,
        };
        let is_enter = |entry: &Entry| kind_of(entry) == Some(CheckpointKind::Enter);
        if reports_enter && !self.unwritten.iter().any(is_enter) {
            self.unwritten.insert(0, Entry::Label { label: label.to_owned() });
            return;
        }
        self.epoch.all += 1;
        if kind != CheckpointKind::Command {
            self.epoch.prompts += 1;
        }
        // Nothing has changed since those, so the new one stands for the same state.
        self.unwritten.retain(|entry| match kind_of(entry) {
            Some(CheckpointKind::Command) => false,
            Some(CheckpointKind::Prompt | CheckpointKind::Enter) => {
                matches!(kind, CheckpointKind::Command | CheckpointKind::Manual)
            }
            Some(CheckpointKind::Manual) | None => true,
        });
        if self.unwritten.len() >= MAX_UNWRITTEN {
            self.unwritten.remove(0);
        }
        let label = label.to_owned();
        self.unwritten.push(Entry::Checkpoint { seq, kind, label, time: journal::now() });
    }
}

fn kind_of(entry: &Entry) -> Option<CheckpointKind> {
    match entry {
        Entry::Checkpoint { kind, .. } => Some(*kind),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::CheckpointKind::{Command, Enter, Manual, Prompt};
    use super::*;

    /// `None` stands for a change.
    fn written(events: &[Option<(CheckpointKind, &str)>]) -> Vec<String> {
        let mut checkpoints = Checkpoints::default();
        let mut entries = Vec::new();
        for event in events {
            match event {
                Some((kind, label)) => checkpoints.add(1, *kind, label, Instant::now()),
                None => entries.extend(checkpoints.take_unwritten()),
            }
        }
        let describe = |entry| match entry {
            Entry::Checkpoint { kind, label, .. } => format!("{kind:?} {label}"),
            Entry::Label { label } => format!("Label {label}"),
            other => panic!("{other:?}"),
        };
        entries.into_iter().map(describe).collect()
    }

    #[test]
    fn a_checkpoint_that_no_change_follows_is_dropped() {
        let events = [Some((Prompt, "a")), Some((Command, "ls")), Some((Prompt, "b")), None];
        assert_eq!(written(&events), ["Prompt b"]);
        assert!(written(&[Some((Enter, ""))]).is_empty());
    }

    #[test]
    fn an_enter_and_its_text_are_one_prompt() {
        assert_eq!(written(&[Some((Enter, "")), Some((Prompt, "a")), None]), ["Prompt a"]);
        let queued = [Some((Enter, "")), Some((Command, "rm")), None, Some((Prompt, "a")), None];
        assert_eq!(written(&queued), ["Enter ", "Command rm", "Prompt a"]);
        let late = [Some((Enter, "")), None, Some((Prompt, "a")), None];
        assert_eq!(written(&late), ["Enter ", "Label a"]);
    }

    #[test]
    fn one_made_by_hand_outlasts_the_next_prompt() {
        let events = [Some((Manual, "good")), Some((Prompt, "a")), Some((Command, "rm")), None];
        assert_eq!(written(&events), ["Manual good", "Prompt a", "Command rm"]);
    }
}
