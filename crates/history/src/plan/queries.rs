//! Turns a request into a scope, and that into a diff or a plan.

use std::collections::BTreeSet;
use std::io;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use reins_git::is_refresh;

use super::authors::Authors;
use super::compare::{Comparison, Present};
use super::difference::Difference;
use super::fingerprint::fingerprint;
use super::git::RefMove;
use super::history::History;
use super::merge::Purpose;
use super::past::{Force, Past};
use super::planner::{self, Options, Plan};
use super::request::{Target, UndoRequest};
use super::scope::{Scope, Selected};
use super::uncertain;
use crate::journal::{CheckpointKind, Entry, Lines, Session, SessionKind, Span, Step};

/// The files that a run, or a part of it, changed.
#[derive(Debug, Default)]
pub struct Listing {
    /// Parents come first.
    pub differences: Vec<Difference>,
    /// Sentences about damaged parts of the journal, whose changes may be missing.
    pub damage: Vec<String>,
}

/// What an undo would do.
#[derive(Debug)]
pub struct Preview {
    /// Parents come first.
    pub differences: Vec<Difference>,
    /// The branches and tags that would move.
    pub refs: Vec<RefMove>,
    /// Sentences about what undo cannot reach.
    pub notes: Vec<String>,
    /// The record of the prompt or command, if the undo is of just one.
    pub checkpoint: Option<u64>,
    /// For [`UndoRequest::fingerprint`].
    pub fingerprint: String,
}

/// A plan, and what the journal is to say of it.
#[derive(Default)]
pub struct UndoPlan {
    pub plan: Plan,
    /// `None` if there is nothing to go back to.
    pub session: Option<Session>,
    pub checkpoint: Option<u64>,
    pub damage: Vec<String>,
    /// The old and new name of each rename in the scope, in order.
    renames: Vec<(PathBuf, PathBuf)>,
}

impl UndoPlan {
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.plan.differences, &self.plan.refs)
    }

    /// These names, and those that the same files had earlier.
    pub fn with_earlier_names(&self, names: impl Iterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
        let mut names = BTreeSet::from_iter(names);
        for (from, to) in self.renames.iter().rev() {
            let moved = names.range(to.clone()..).map_while(|name| name.strip_prefix(to).ok());
            let earlier = moved.map(|inner| PathBuf::from_iter(from.iter().chain(inner)));
            names.extend(Vec::from_iter(earlier));
        }
        names
    }
}

impl History {
    /// What the run has changed since `target`, at or beneath `paths` if there are any. Other
    /// people's edits are left out.
    pub fn changes(&self, target: Target, paths: &[PathBuf]) -> io::Result<Listing> {
        let Target::Checkpoint(seq) = target else {
            let request =
                UndoRequest { moment: target, paths: paths.to_vec(), ..Default::default() };
            let UndoPlan { plan, damage, .. } = self.plan(&request, Purpose::Diff)?;
            return Ok(Listing { differences: plan.differences, damage });
        };
        let Some(span) = self.span_of(seq) else { return Ok(Listing::default()) };
        let lines = self.read(Scope::Span(span), paths)?;
        let is_own = |&(position, entry): &(usize, &Entry)| match entry {
            Entry::Change { .. } => entry.step_of_run().is_some() && position < span.end,
            _ => self.journal.timeline.session_at(position).is_none(),
        };
        let own =
            Vec::from_iter(lines.entries.iter().map(|(at, entry)| (*at, entry)).filter(is_own));
        let later = rewound_after(&own, &lines);
        let differences = self.work_of(span, &own, &later, paths)?.differences;
        Ok(Listing { differences, damage: messages(&lines) })
    }

    /// What [`History::take_back`] would do.
    pub fn preview(&self, request: &UndoRequest) -> io::Result<Preview> {
        let undo = self.plan_undo(request)?;
        let fingerprint = undo.fingerprint();
        let Plan { differences, refs, notes, .. } = undo.plan;
        Ok(Preview { differences, refs, notes, checkpoint: undo.checkpoint, fingerprint })
    }

    pub(crate) fn plan_undo(&self, request: &UndoRequest) -> io::Result<UndoPlan> {
        self.plan(request, if request.force { Purpose::ForcedUndo } else { Purpose::Undo })
    }

    /// What a span's `own` steps did. `later` is the tree just after the last of them.
    pub(super) fn work_of(
        &self,
        span: &Span,
        own: &Selected<'_>,
        later: &Past,
        paths: &[PathBuf],
    ) -> io::Result<Plan> {
        let authors = Authors::new(own.iter().copied());
        let past = self.rewound(own, &authors, span.start.position);
        let times = self.times(Scope::Span(span));
        let contents = self.contents();
        let comparison =
            Comparison::new(&authors, &past, later, Present::EndOfSteps, times, contents);
        planner::plan_diff(comparison, paths)
    }

    fn plan(&self, request: &UndoRequest, purpose: Purpose) -> io::Result<UndoPlan> {
        let scope = match request.moment {
            Target::Start => Some(Scope::Since(0)),
            Target::After(record) => Some(Scope::Since(self.position_after(record)?)),
            Target::Checkpoint(seq) => self.span_of(seq).map(Scope::Span),
            Target::BeforeLastUndo if self.journal.timeline.sessions.is_empty() => {
                return Err(io::Error::other("this run has not been undone"));
            }
            Target::BeforeLastUndo => self.journal.timeline.undo_to_redo().map(Scope::Undo),
            Target::BeforeLastCommand | Target::BeforeLastPrompt => {
                return self.plan_last_span(request, purpose);
            }
        };
        let Some(scope) = scope else { return Ok(UndoPlan::default()) };
        let lines =
            self.read(scope, if purpose == Purpose::Diff { &request.paths } else { &[] })?;
        self.plan_scope(scope, &lines, &request.paths, purpose)
    }

    /// Finds the latest prompt or command that has something left to take back.
    fn plan_last_span(&self, request: &UndoRequest, purpose: Purpose) -> io::Result<UndoPlan> {
        let timeline = &self.journal.timeline;
        let wants_command = request.moment == Target::BeforeLastCommand;
        let is_of_kind = |span: &&Span| (span.kind == CheckpointKind::Command) == wants_command;
        let spans = Vec::from_iter(timeline.spans.iter().filter(is_of_kind));
        if spans.is_empty() && wants_command {
            return self.plan(&UndoRequest { moment: Target::Start, ..request.clone() }, purpose);
        }
        if spans.is_empty() && self.journal.end.position > 0 {
            let why = "no change of this run follows a prompt; see `reins undo --list`";
            return Err(io::Error::other(why));
        }
        for span in spans.into_iter().rev().filter(|span| !timeline.is_span_undone(span)) {
            let scope = Scope::Span(span);
            let lines = self.read(scope, &[])?;
            let undos = timeline.undos_over(span.lines());
            let stands = |(position, entry): &(usize, Entry)| {
                significant_step(entry).is_some_and(|step| {
                    *position < span.end && !timeline.is_undone(&undos, *position, step)
                })
            };
            if !lines.entries.iter().any(stands) && lines.damage.is_empty() {
                continue;
            }
            // A command may have left nothing behind, if it removed its own temporary files. But
            // repeating an undo that failed must never take back the one before instead.
            let whole = self.plan_scope(scope, &lines, &[], purpose)?;
            let has_failed = undos.last().is_some_and(|undo| {
                !undo.is_complete() && undo.request.back_to == span.start.position
            });
            if whole.plan.differences.is_empty() && !has_failed && lines.damage.is_empty() {
                continue;
            }
            if request.paths.is_empty() {
                return Ok(whole);
            }
            return self.plan_scope(scope, &lines, &request.paths, purpose);
        }
        Ok(UndoPlan::default())
    }

    fn plan_scope(
        &self,
        scope: Scope<'_>,
        lines: &Lines,
        paths: &[PathBuf],
        purpose: Purpose,
    ) -> io::Result<UndoPlan> {
        let timeline = &self.journal.timeline;
        let mut selected = scope.select(lines, timeline);
        let mut left_out = Vec::new();
        if purpose == Purpose::Undo {
            left_out = uncertain::leave_out(&mut selected, scope.back_to(), timeline);
        }
        let authors = Authors::new(selected.iter().copied());
        let mut past = self.rewound(&selected, &authors, scope.back_to());
        let (times, mut contents) = (self.times(scope), self.contents());
        let workspace = self.location.workspace.as_deref();
        if let Some(workspace) = workspace {
            past.include_other_names(workspace, times, &mut contents.disk);
        }
        let span = if let Scope::Span(span) = scope { Some(span) } else { None };
        let later = if span.is_some() { rewound_after(&selected, lines) } else { Past::new() };
        let comparison = Comparison::new(&authors, &past, &later, Present::Disk, times, contents);
        let mut plan = if purpose == Purpose::Diff {
            planner::plan_diff(comparison, paths)?
        } else {
            let doubtful = &self.doubtful(&lines.damage);
            let is_one_checkpoint = span.is_some();
            let options = Options { paths, purpose, doubtful, workspace, is_one_checkpoint };
            planner::plan_undo(comparison, &options)?
        };
        uncertain::name(&left_out, &mut plan, &mut self.contents());
        let rename = |(_, entry): &(usize, &Entry)| match entry.step_of_run()? {
            Step::Rename { from, to, .. } => Some((from.path().into(), to.path().into())),
            _ => None,
        };
        Ok(UndoPlan {
            plan,
            session: Some(scope.session()),
            checkpoint: span.map(|span| span.seq),
            damage: messages(lines),
            renames: selected.iter().filter_map(rename).collect(),
        })
    }

    /// The tree before those of the selected steps that are at `back_to` or later.
    fn rewound(&self, selected: &Selected<'_>, authors: &Authors<'_>, back_to: usize) -> Past {
        let mut past = Past::new();
        for &(position, entry) in selected.iter().rev().take_while(|(at, _)| *at >= back_to) {
            let Entry::Change { step, .. } = entry else { continue };
            let session = self.journal.timeline.session_at(position);
            let is_forced = session.is_some_and(|undo| undo.is_standing && undo.request.is_forced);
            let force = if is_forced { Force::Forced } else { Force::Unforced };
            past.rewind(position, step, authors.edits.get(&position), force);
        }
        past
    }

    /// The record of the first prompt among these that changed something.
    pub fn prompt_in(&self, records: &RangeInclusive<u64>) -> Option<u64> {
        let prompts =
            self.journal.timeline.spans.iter().filter(|span| span.kind != CheckpointKind::Command);
        prompts.map(|span| span.seq).find(|seq| records.contains(seq))
    }

    /// A prompt that changed nothing has no span.
    fn span_of(&self, seq: u64) -> Option<&Span> {
        self.journal.timeline.spans.iter().find(|span| span.seq == seq)
    }

    fn position_after(&self, record: u64) -> io::Result<usize> {
        let (later, last) = self.journal.steps_around(record)?;
        // With no later change, the moment is the run's end, before any undo.
        let sessions = self.journal.timeline.sessions.iter();
        let undos = sessions.filter(|session| session.request.kind != SessionKind::Apply);
        let next_undo = undos.map(|undo| undo.start.position).find(|start| *start >= last);
        Ok(later.or(next_undo).unwrap_or(self.journal.end.position))
    }
}

/// A step of the run's, unless merely looking at a repository would make it.
pub(super) fn significant_step(entry: &Entry) -> Option<&Step> {
    let is_significant =
        |step: &&Step| !matches!(step, Step::Observe { .. }) && !is_refresh(step.path());
    entry.step_of_run().filter(is_significant)
}

/// The tree just after the last selected step of the run's.
fn rewound_after(selected: &Selected<'_>, lines: &Lines) -> Past {
    let last = selected.iter().rfind(|(_, entry)| entry.step_of_run().is_some());
    let last = last.map_or(usize::MAX, |(position, _)| *position);
    let mut later = Past::new();
    later.rewind_all(&lines.entries[lines.entries.partition_point(|(at, _)| *at <= last)..]);
    later
}

fn messages(lines: &Lines) -> Vec<String> {
    lines.damage.iter().map(|damage| damage.message.clone()).collect()
}
