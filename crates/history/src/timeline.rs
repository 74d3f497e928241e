//! The journal's checkpoints and sessions: which undos stand, and where the next one goes.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use reins_git::is_refresh;
use serde::{Deserialize, Serialize};

use crate::journal::{BY_REINS, Ending, Entry, Session, SessionKind, Step};
use crate::state::Time;

/// What an undo goes back to, or a diff starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Before the run.
    Start,
    /// Just after this record.
    After(u64),
    /// Before the last command that changed something and has not been undone.
    BeforeLastCommand,
    /// The same for prompts. An Enter and a checkpoint made by hand count as prompts.
    BeforeLastPrompt,
    /// Before the latest undo that has not been taken back.
    BeforeLastUndo,
}

/// What made a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckpointKind {
    /// The agent reported a prompt. The label is its text.
    Prompt,
    /// The person pressed Enter.
    Enter,
    /// `reins checkpoint`.
    Manual,
    /// The agent started a command. The label is its command line.
    Command,
}

/// A checkpoint, and the entries up to the next of its level. Commands lie within prompts.
pub struct Span {
    pub seq: u64,
    pub kind: CheckpointKind,
    pub label: String,
    pub time: Option<Time>,
    pub entries: Range<usize>,
}

/// An undo that has not been taken back.
pub struct StandingUndo {
    pub entries: Range<usize>,
    pub session: Session,
    pub ending: Option<Ending>,
    pub has_steps: bool,
}

/// Whether an undo or a redo that left some names counts as done. To `--force` it does not, so
/// that it can be finished.
#[derive(Clone, Copy, PartialEq)]
pub enum Partial {
    IsDone,
    IsUnfinished,
}

impl Partial {
    fn is_done(self, ending: Option<Ending>) -> bool {
        ending == Some(Ending::Complete) || ending.is_some() && self == Self::IsDone
    }
}

/// Every checkpoint, oldest first.
pub fn spans(entries: &[Entry]) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    let mut open_prompt: Option<usize> = None;
    let mut open_command: Option<usize> = None;
    for (position, entry) in entries.iter().enumerate() {
        let (seq, kind, label, time) = match entry {
            Entry::Checkpoint { seq, kind, label, time } => (*seq, *kind, label, Some(*time)),
            Entry::Point { seq, command } => (*seq, CheckpointKind::Command, command, None),
            Entry::Label { label } => {
                if let Some(index) = open_prompt {
                    spans[index].kind = CheckpointKind::Prompt;
                    spans[index].label = label.clone();
                }
                continue;
            }
            _ => continue,
        };
        let mut ended = vec![open_command.take()];
        if kind == CheckpointKind::Command {
            open_command = Some(spans.len());
        } else {
            ended.push(open_prompt.replace(spans.len()));
        }
        for index in ended.into_iter().flatten() {
            spans[index].entries.end = position;
        }
        spans.push(Span {
            seq,
            kind,
            label: label.clone(),
            time,
            entries: position..entries.len(),
        });
    }
    spans
}

/// Oldest first.
pub fn standing_undos(entries: &[Entry], partial: Partial) -> Vec<StandingUndo> {
    let mut undos: Vec<StandingUndo> = Vec::new();
    let mut current: Option<Session> = None;
    let mut previous: Option<Session> = None;
    for (position, entry) in entries.iter().enumerate() {
        let starting = match entry {
            Entry::Session(session) => Some(*session),
            // Format 1 does not say how far an undo went, so it moves no later `--last`.
            Entry::Undo => Some(Session {
                kind: SessionKind::Undo,
                back_to: position,
                is_forced: false,
                has_paths: true,
            }),
            _ => None,
        };
        if let Some(session) = starting {
            // An interrupted undo and its repetition are taken back together.
            let is_repetition = previous.is_some_and(|earlier| {
                (earlier.kind, earlier.back_to) == (session.kind, session.back_to)
            });
            let resumed = undos.last_mut().filter(|undo| is_repetition && undo.ending.is_none());
            match (session.kind, resumed) {
                (SessionKind::Undo, Some(undo)) if undo.session == session => {}
                (SessionKind::Undo, _) => undos.push(StandingUndo {
                    entries: position..position,
                    session,
                    ending: None,
                    has_steps: false,
                }),
                _ => {}
            }
            current = Some(session);
            previous = current;
        }
        let Some(session) = current else { continue };
        if let Some(undo) = undos.last_mut().filter(|_| session.kind == SessionKind::Undo) {
            undo.entries.end = position + 1;
            undo.has_steps |= matches!(entry, Entry::Change { seq: BY_REINS, .. });
            if let Entry::Settled { ending, .. } = entry {
                undo.ending = *ending;
            }
        }
        if let Entry::Settled { ending, .. } = entry {
            if session.kind == SessionKind::Redo && !session.has_paths && partial.is_done(*ending) {
                undos.retain(|undo| undo.entries.start < session.back_to);
            }
            current = None;
        }
    }
    undos
}

/// The positions of the run's steps that standing undos have taken back.
pub fn undone_ranges(entries: &[Entry], partial: Partial) -> Vec<Range<usize>> {
    let mut undos = standing_undos(entries, partial);
    undos.retain(|undo| !undo.session.has_paths && partial.is_done(undo.ending));
    undos.iter().map(|undo| undo.session.back_to..undo.entries.start).collect()
}

/// For each name that standing undos of some paths have changed, the positions that they took back.
pub fn undone_ranges_by_path(entries: &[Entry]) -> HashMap<&Path, Vec<Range<usize>>> {
    let mut ranges: HashMap<_, Vec<_>> = HashMap::new();
    let undos = standing_undos(entries, Partial::IsDone);
    for undo in undos.iter().filter(|undo| undo.session.has_paths) {
        for entry in &entries[undo.entries.clone()] {
            let Entry::Change { seq: BY_REINS, step } = entry else { continue };
            for path in step.changed_paths() {
                ranges.entry(path).or_default().push(undo.session.back_to..undo.entries.start);
            }
        }
    }
    ranges
}

/// The positions of the run's steps in a span, but for those that looking at a repository makes.
pub fn significant_steps<'a>(
    entries: &'a [Entry],
    span: &Span,
) -> impl Iterator<Item = usize> + 'a {
    span.entries.clone().filter(|position| match &entries[*position] {
        Entry::Change { seq: BY_REINS, .. } | Entry::Change { step: Step::Observe { .. }, .. } => {
            false
        }
        Entry::Change { step, .. } => !is_refresh(step.path()),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{change, create};

    fn session(kind: SessionKind, back_to: usize, ending: Option<Ending>) -> [Entry; 3] {
        [
            Entry::Session(Session { kind, back_to, is_forced: false, has_paths: false }),
            change(BY_REINS, create("/w/f")),
            Entry::Settled { time: (0, 0), ending },
        ]
    }

    fn starts(sessions: &[[Entry; 3]], partial: Partial) -> Vec<usize> {
        let undos = standing_undos(&sessions.concat(), partial);
        undos.iter().map(|undo| undo.entries.start).collect()
    }

    #[test]
    fn each_redo_takes_back_one_undo() {
        let undo = session(SessionKind::Undo, 0, Some(Ending::Complete));
        let redo = session(SessionKind::Redo, 3, Some(Ending::Complete));
        assert_eq!(starts(&[undo.clone(), undo.clone()], Partial::IsDone), [0, 3]);
        assert_eq!(starts(&[undo.clone(), undo, redo], Partial::IsDone), [0]);
    }

    #[test]
    fn an_interrupted_undo_and_its_repetition_are_one() {
        let interrupted = session(SessionKind::Undo, 0, None);
        let repeated = session(SessionKind::Undo, 0, Some(Ending::Complete));
        assert_eq!(starts(&[interrupted, repeated], Partial::IsDone), [0]);
    }

    #[test]
    fn a_redo_that_left_files_can_be_forced() {
        let undo = session(SessionKind::Undo, 0, Some(Ending::Complete));
        let sessions = [undo, session(SessionKind::Redo, 0, Some(Ending::Partial))];
        assert!(starts(&sessions, Partial::IsDone).is_empty());
        assert_eq!(starts(&sessions, Partial::IsUnfinished), [0]);
    }
}
