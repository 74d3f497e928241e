//! What each prompt, command and session changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reins_git::is_inside_git_folder;

use super::diff::pair_renames;
use super::difference::{Difference, Outcome};
use super::git::RefMove;
use super::history::History;
use super::past::Past;
use super::queries::significant_step;
use super::scope::Selected;
use crate::journal::{
    BY_REINS, CheckpointKind, Entry, PastSession, SessionKind, Span, State, Step, system_time,
};
use crate::record::is_temporary;

/// A point that undo can go back to, and what the run changed between it and the next.
///
/// A command ends at the next checkpoint of any kind. The other kinds end at the next that is no
/// command, so they include the changes of the commands that follow them.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// Its record, as in `reins undo --to`.
    pub seq: u64,
    /// What made it.
    pub kind: CheckpointKind,
    /// The prompt's text, the command line, or what the person typed. It may be empty.
    pub label: String,
    /// When it was made. Format 1 does not say.
    pub time: Option<SystemTime>,
    /// The files that differ, apart from git's own. A moved file is there once, under its new name.
    pub files: Vec<Difference>,
    /// The branches and tags that it moved.
    pub refs: Vec<RefMove>,
    /// Whether it changed a repository: its commits, refs or index.
    pub changes_git: bool,
    /// How many changes there were, those that left nothing behind included.
    pub steps: usize,
    /// How much of it undos have really taken back.
    pub state: UndoState,
}

/// How much of a prompt or a command has been taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UndoState {
    /// None of it.
    Standing,
    /// Some of its files or commands.
    PartlyUndone,
    /// All of it.
    Undone,
}

/// An undo, a redo or an apply that changed something.
#[derive(Clone, Debug)]
pub struct SessionSummary {
    /// Which it was.
    pub kind: SessionKind,
    /// When it ended. `None` if it is still at work, or was killed.
    pub time: Option<SystemTime>,
    /// The files that it changed, apart from git's own, in order.
    pub files: Vec<PathBuf>,
    /// Whether it is an undo that has not been redone.
    pub is_standing: bool,
}

impl History {
    /// The checkpoints from the record `seq` on that a change follows, oldest first. Only their
    /// lines of the journal are parsed.
    pub fn checkpoints_from(&self, seq: u64) -> io::Result<Vec<Checkpoint>> {
        let spans = &self.journal.timeline.spans;
        let first = spans.iter().position(|span| span.seq >= seq).unwrap_or(spans.len());
        let Some(start) = spans.get(first).map(|span| span.start) else { return Ok(Vec::new()) };
        let entries = self.journal.read(start, |_, _| true)?.entries;
        let mut results: HashMap<u64, Selected<'_>> = HashMap::new();
        for (position, entry) in &entries {
            if let Entry::Written { of, .. } | Entry::Folder { of, .. } = entry {
                results.entry(*of).or_default().push((*position, entry));
            }
        }

        // One walk backwards through the journal gives the tree at the end of each span in turn.
        let index_of = |position| entries.partition_point(|(at, _)| *at < position);
        let lines_of = |span: &Span| &entries[index_of(span.start.position)..index_of(span.end)];
        let end_of_steps = |span: &Span| {
            let last = lines_of(span).iter().rfind(|(_, entry)| entry.step_of_run().is_some());
            index_of(last.map_or(span.start.position, |(position, _)| position + 1))
        };
        let mut by_end = Vec::from_iter(spans[first..].iter().map(|s| (end_of_steps(s), s)));
        by_end.sort_by_key(|(end, _)| std::cmp::Reverse(*end));
        let mut later = Past::new();
        let mut rewound = entries.len();
        let mut checkpoints = Vec::new();
        for (end, span) in by_end {
            later.rewind_all(&entries[end..rewound]);
            rewound = end;
            let checkpoint = self.checkpoint(span, lines_of(span), &results, &later)?;
            if checkpoint.steps > 0 || span.kind == CheckpointKind::Manual {
                checkpoints.push((span.start.position, checkpoint));
            }
        }
        checkpoints.sort_by_key(|(position, _)| *position);
        Ok(checkpoints.into_iter().map(|(_, checkpoint)| checkpoint).collect())
    }

    /// The undos, redos and applies that changed something, oldest first.
    pub fn sessions(&self) -> io::Result<Vec<SessionSummary>> {
        let timeline = &self.journal.timeline;
        let Some(first) = timeline.sessions.first() else { return Ok(Vec::new()) };
        let is_by_reins = |position, _: &[u8]| timeline.session_at(position).is_some();
        let entries = self.journal.read(first.start, is_by_reins)?.entries;
        let index_of = |position| entries.partition_point(|(at, _)| *at < position);
        let summary = |session: &PastSession| SessionSummary {
            kind: session.request.kind,
            time: session.settled.map(system_time),
            files: changed_files(&entries[index_of(session.start.position)..index_of(session.end)]),
            is_standing: session.is_standing,
        };
        Ok(timeline.sessions.iter().filter(|session| session.has_steps).map(summary).collect())
    }

    fn checkpoint(
        &self,
        span: &Span,
        lines: &[(usize, Entry)],
        results: &HashMap<u64, Selected<'_>>,
        later: &Past,
    ) -> io::Result<Checkpoint> {
        let mut own = Selected::new();
        let mut label = String::new();
        for (position, entry) in lines {
            match entry {
                Entry::Change { seq, .. } if *seq != BY_REINS => {
                    own.push((*position, entry));
                    own.extend(results.get(seq).into_iter().flatten());
                }
                Entry::Checkpoint { label: text, .. } | Entry::Point { command: text, .. }
                    if *position == span.start.position =>
                {
                    label.clone_from(text);
                }
                Entry::Label { label: text } if span.kind != CheckpointKind::Command => {
                    label.clone_from(text);
                }
                _ => {}
            }
        }
        own.sort_by_key(|(position, _)| *position);
        own.dedup_by_key(|(position, _)| *position);

        let work = self.work_of(span, &own, later, &[])?;
        let mut files = work.differences;
        files.retain(is_visible);
        pair_renames(&self.location.folder, &mut files)?;
        let steps = own.iter().filter_map(|(at, entry)| Some((*at, significant_step(entry)?)));
        let steps = Vec::from_iter(steps);
        Ok(Checkpoint {
            seq: span.seq,
            kind: span.kind,
            label,
            time: span.time.map(system_time),
            state: self.state_of(span, &steps, &files),
            files,
            refs: work.refs,
            changes_git: steps.iter().any(|(_, step)| is_inside_git_folder(step.path())),
            steps: steps.len(),
        })
    }

    fn state_of(&self, span: &Span, steps: &[(usize, &Step)], files: &[Difference]) -> UndoState {
        let timeline = &self.journal.timeline;
        let undos = timeline.undos_over(span.lines());
        // Nobody has to undo a temporary file, or name the folder that a file is in.
        let names =
            files.iter().flat_map(|file| file.renamed_from().into_iter().chain([&*file.path]));
        let names: HashSet<&Path> = names.collect();
        let mut lasting = steps.to_vec();
        lasting
            .retain(|(_, step)| names.contains(step.path()) || is_inside_git_folder(step.path()));
        let judged = if lasting.is_empty() { steps } else { &lasting };
        match judged.iter().filter(|(at, step)| timeline.is_undone(&undos, *at, step)).count() {
            0 => UndoState::Standing,
            count if count < judged.len() => UndoState::PartlyUndone,
            _ => UndoState::Undone,
        }
    }
}

fn is_visible(difference: &Difference) -> bool {
    let modes = [&difference.then, &difference.now].map(|side| side.as_ref().map(|s| s.mode));
    let has_changed = difference.outcome != Outcome::Touched || modes[0] != modes[1];
    has_changed && !difference.is_directory() && !difference.is_gits_own()
}

fn changed_files(session: &[(usize, Entry)]) -> Vec<PathBuf> {
    let mut paths = BTreeSet::new();
    for (_, entry) in session {
        let Entry::Change { step, .. } = entry else { continue };
        let is_directory = step.was().map_or_else(|| step.path().is_dir(), State::is_directory);
        let is_file =
            |path: &&Path| !is_directory && !is_inside_git_folder(path) && !is_temporary(path);
        paths.extend(step.changed_paths().into_iter().filter(is_file));
    }
    paths.into_iter().map(Path::to_owned).collect()
}
