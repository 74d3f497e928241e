//! Finds where in the journal an undo goes back to.

use std::io;

use crate::journal::{BY_REINS, Entry, SessionKind};
use crate::timeline::{self, CheckpointKind, Partial, Span, Target};

/// The positions that `target` may mean, the likeliest first.
pub fn positions(entries: &[Entry], target: Target, partial: Partial) -> io::Result<Vec<usize>> {
    match target {
        Target::Start => Ok(vec![0]),
        Target::After(record) => Ok(vec![after_record(entries, record)]),
        Target::BeforeLastUndo => before_last_undo(entries, partial),
        Target::BeforeLastCommand => {
            let mut commands = timeline::spans(entries);
            commands.retain(|span| span.kind == CheckpointKind::Command);
            if commands.is_empty() {
                return Ok(vec![0]);
            }
            Ok(starts_of_standing(entries, &commands, partial))
        }
        Target::BeforeLastPrompt => {
            let mut prompts = timeline::spans(entries);
            prompts.retain(|span| span.kind != CheckpointKind::Command);
            if prompts.is_empty() && !entries.is_empty() {
                let why = "no change of this run follows a prompt; see `reins undo --list`";
                return Err(io::Error::other(why));
            }
            Ok(starts_of_standing(entries, &prompts, partial))
        }
    }
}

fn after_record(entries: &[Entry], record: u64) -> usize {
    let is_later = |entry: &Entry| matches!(entry, Entry::Change { seq, .. } if *seq > record);
    if let Some(position) = entries.iter().position(is_later) {
        return position;
    }
    // With no later change, the moment is the run's end, before any undo.
    let is_by_run = |entry: &Entry| matches!(entry, Entry::Change { seq, .. } if *seq != BY_REINS);
    let last_change = entries.iter().rposition(is_by_run).unwrap_or(0);
    let is_undo = |position: &usize| match &entries[*position] {
        Entry::Session(session) => session.kind != SessionKind::Apply,
        other => matches!(other, Entry::Undo),
    };
    (last_change..entries.len()).find(is_undo).unwrap_or(entries.len())
}

fn before_last_undo(entries: &[Entry], partial: Partial) -> io::Result<Vec<usize>> {
    if !entries.iter().any(|entry| matches!(entry, Entry::Undo | Entry::Session(_))) {
        return Err(io::Error::other("this run has not been undone"));
    }
    let undos = timeline::standing_undos(entries, partial);
    let latest = undos.iter().rfind(|undo| undo.has_steps);
    Ok(Vec::from_iter(latest.map(|undo| undo.entries.start)))
}

/// Where each span begins that has a change left to undo, the latest first.
fn starts_of_standing(entries: &[Entry], spans: &[Span], partial: Partial) -> Vec<usize> {
    let undone = timeline::undone_ranges(entries, partial);
    let stands = |position: usize| !undone.iter().any(|range| range.contains(&position));
    let standing =
        spans.iter().filter(|span| timeline::significant_steps(entries, span).any(stands));
    standing.rev().map(|span| span.entries.start).collect()
}
