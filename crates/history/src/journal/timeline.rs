//! A journal's checkpoints and sessions, and which of the run's steps those have taken back.

use std::ops::Range;
use std::path::Path;

use reins_git::layout::dot_git_of;

use super::bytes::Bytes;
use super::entry::{CheckpointKind, Ending, Entry, Session, SessionKind, Step};
use super::line::Cursor;
use super::state::Time;

/// A checkpoint, and the lines up to the next of its level. Commands lie within prompts.
pub struct Span {
    pub seq: u64,
    pub kind: CheckpointKind,
    /// Format 1 has none.
    pub time: Option<Time>,
    pub start: Cursor,
    pub end: usize,
    /// The time of the checkpoint that ends it.
    pub ended: Option<Time>,
}

/// An undo, a redo or an apply.
pub struct PastSession {
    pub request: Session,
    pub start: Cursor,
    pub end: usize,
    /// The time after which it made no change. `None` if it is at work, or was killed last.
    pub settled: Option<Time>,
    pub has_steps: bool,
    /// The positions of the steps that an undo set out to take back.
    pub covers: Range<usize>,
    /// Whether it is an undo that no redo has wholly taken back.
    pub is_standing: bool,
    /// `None` if it was interrupted, or has been partly redone.
    ending: Option<Ending>,
    left: Vec<Bytes>,
}

#[derive(Default)]
pub struct Timeline {
    /// Oldest first.
    pub spans: Vec<Span>,
    /// Oldest first.
    pub sessions: Vec<PastSession>,
    /// The time of the first `settled` line.
    pub first_settled: Option<Time>,
    /// Whether no step or session follows the last `settled` line.
    pub is_settled: bool,
    open_prompt: Option<usize>,
    open_command: Option<usize>,
}

impl Span {
    pub fn lines(&self) -> Range<usize> {
        self.start.position..self.end
    }
}

impl PastSession {
    pub fn is_complete(&self) -> bool {
        self.ending == Some(Ending::Complete)
    }

    /// Whether it took back all that it covers.
    pub fn is_total(&self) -> bool {
        self.is_complete() && !self.request.has_paths
    }

    /// Whether the outcome of this undo was that a step which it covers is gone.
    fn took_back(&self, step: &Step) -> bool {
        let path = step.path();
        // Git's files go back together or not at all.
        let is_related = |other: &Bytes| {
            let other = other.path();
            path.starts_with(other)
                || dot_git_of(path).is_some_and(|own| dot_git_of(other) == Some(own))
        };
        let was_chosen = !self.request.has_paths || self.request.paths.iter().any(is_related);
        // Format 2 does not say what a partial undo left.
        let is_known = self.is_complete() || self.ending.is_some() && !self.left.is_empty();
        let stands_in_the_way = |left: &Bytes| is_related(left) || left.path().starts_with(path);
        was_chosen && is_known && !self.left.iter().any(stands_in_the_way)
    }
}

impl Timeline {
    /// The session that wrote a line.
    pub fn session_at(&self, position: usize) -> Option<&PastSession> {
        let after = self.sessions.partition_point(|session| session.start.position <= position);
        self.sessions[..after].last().filter(|session| position < session.end)
    }

    /// The undo that a redo takes back. Any other session stands for itself.
    pub fn undo_behind<'a>(&'a self, session: &'a PastSession) -> &'a PastSession {
        match session.request.kind {
            SessionKind::Redo => self.session_at(session.request.back_to).unwrap_or(session),
            _ => session,
        }
    }

    /// The undo that the next redo takes back. An interrupted undo and its repetition count as one.
    pub fn undo_to_redo(&self) -> Option<&PastSession> {
        let latest = self.sessions.iter().rposition(|undo| undo.is_standing && undo.has_steps)?;
        let undo = &self.sessions[latest];
        let is_same = |other: &&PastSession| {
            other.is_standing && other.ending.is_none() && other.request == undo.request
        };
        Some(self.sessions[..latest].iter().rev().take_while(is_same).last().unwrap_or(undo))
    }

    /// The standing undos that cover any of these positions.
    pub fn undos_over(&self, lines: Range<usize>) -> Vec<&PastSession> {
        let overlaps = |covers: &Range<usize>| covers.start < lines.end && lines.start < covers.end;
        self.sessions.iter().filter(|undo| undo.is_standing && overlaps(&undo.covers)).collect()
    }

    /// Whether one of `undos` has taken back a step of the run's.
    pub fn is_undone(&self, undos: &[&PastSession], position: usize, step: &Step) -> bool {
        undos.iter().any(|undo| {
            undo.covers.contains(&position)
                && undo.took_back(step)
                && !self.was_brought_back(undo, position)
        })
    }

    /// Whether a total undo has taken back a whole span.
    pub fn is_span_undone(&self, span: &Span) -> bool {
        self.undos_over(span.lines()).into_iter().any(|undo| {
            undo.is_total()
                && undo.covers.start <= span.start.position
                && span.end <= undo.covers.end
                && !self.was_brought_back(undo, span.start.position)
        })
    }

    /// Whether going back to the state at `position` rewinds a later session too. It does not where
    /// that would change work from before: what was taken back by name or by prompt stays so.
    pub fn is_rewound_from(&self, position: usize, session: &PastSession) -> bool {
        let undo = self.undo_behind(session);
        let is_about_earlier_work = undo.covers.start < position
            && (undo.request.has_paths
                || undo.request.is_one_checkpoint && undo.covers.end <= position
                || undo.start.position < position);
        !is_about_earlier_work
    }

    /// Whether a later `undo --to` has gone forward again, past a step that `undo` took back.
    fn was_brought_back(&self, undo: &PastSession, position: usize) -> bool {
        let after = self.sessions.partition_point(|other| other.end <= undo.end);
        self.sessions[after..].iter().any(|later| {
            let back_to = later.request.back_to;
            later.is_standing
                && later.is_total()
                && !later.request.is_one_checkpoint
                && (position + 1..=undo.start.position).contains(&back_to)
                && self.is_rewound_from(back_to, undo)
        })
    }

    pub(super) fn add_step(&mut self) {
        self.is_settled = false;
        if let Some(session) = self.open_session() {
            session.has_steps = true;
        }
    }

    pub(super) fn add(&mut self, at: Cursor, entry: Entry) {
        match entry {
            Entry::Checkpoint { seq, kind, time, .. } => self.begin_span(at, seq, kind, Some(time)),
            Entry::Point { seq, .. } => self.begin_span(at, seq, CheckpointKind::Command, None),
            Entry::Label { .. } => {
                if let Some(index) = self.open_prompt {
                    self.spans[index].kind = CheckpointKind::Prompt;
                }
            }
            Entry::Session(request) => self.begin_session(at, request),
            // Format 1 does not say how far an undo went, so it covers nothing.
            Entry::Undo => self.begin_session(at, Session::new(SessionKind::Undo, at.position)),
            Entry::Settled { time, ending, left } => self.settle(at.position, time, ending, left),
            _ => {}
        }
    }

    /// Ends whatever is still open after the last line.
    pub(super) fn finish(&mut self, end: usize) {
        for index in self.open_prompt.into_iter().chain(self.open_command) {
            self.spans[index].end = end;
        }
        if let Some(session) = self.open_session() {
            session.end = end;
        }
    }

    pub(super) fn relocate(&mut self, from: &Path, to: &Path) {
        for session in &mut self.sessions {
            for path in session.request.paths.iter_mut().chain(&mut session.left) {
                path.relocate(from, to);
            }
        }
    }

    fn open_session(&mut self) -> Option<&mut PastSession> {
        self.sessions.last_mut().filter(|session| session.end == usize::MAX)
    }

    fn begin_span(&mut self, at: Cursor, seq: u64, kind: CheckpointKind, time: Option<Time>) {
        let command = self.open_command.take();
        let mut prompt = None;
        if kind == CheckpointKind::Command {
            self.open_command = Some(self.spans.len());
        } else {
            prompt = self.open_prompt.replace(self.spans.len());
        }
        for index in command.into_iter().chain(prompt) {
            self.spans[index].end = at.position;
            self.spans[index].ended = time;
        }
        self.spans.push(Span { seq, kind, time, start: at, end: usize::MAX, ended: None });
    }

    fn begin_session(&mut self, at: Cursor, request: Session) {
        if let Some(previous) = self.open_session() {
            previous.end = at.position;
        }
        let mut covers = request.back_to..at.position;
        let span = self.spans.binary_search_by_key(&request.back_to, |span| span.start.position);
        if let (true, Ok(index)) = (request.is_one_checkpoint, span) {
            covers.end = covers.end.min(self.spans[index].end);
        }
        self.is_settled = false;
        self.sessions.push(PastSession {
            is_standing: request.kind == SessionKind::Undo,
            request,
            start: at,
            end: usize::MAX,
            settled: None,
            has_steps: false,
            covers,
            ending: None,
            left: Vec::new(),
        });
    }

    fn settle(&mut self, position: usize, time: Time, ending: Option<Ending>, left: Vec<Bytes>) {
        self.is_settled = true;
        self.first_settled.get_or_insert(time);
        let Some(session) = self.open_session() else { return };
        session.end = position + 1;
        session.settled = Some(time);
        session.ending = ending;
        session.left = left;
        if session.request.kind != SessionKind::Redo || !session.has_steps && ending.is_none() {
            return;
        }
        let (back_to, is_total) = (session.request.back_to, session.is_total());
        for undo in &mut self.sessions {
            if undo.is_standing && undo.start.position >= back_to {
                undo.is_standing = !is_total;
                undo.ending = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::SessionKind::{Redo, Undo};
    use super::*;

    /// Where the next redo would go back to, after sessions of three lines each.
    fn next_redo(sessions: &[(SessionKind, usize, Option<Ending>)]) -> Option<usize> {
        let mut timeline = Timeline::default();
        for (index, &(kind, back_to, ending)) in sessions.iter().enumerate() {
            let line = |number| Cursor { position: 3 * index + number, offset: 0 };
            timeline.add(line(0), Entry::Session(Session::new(kind, back_to)));
            timeline.add_step();
            timeline.add(line(2), Entry::Settled { time: (0, 0), ending, left: Vec::new() });
        }
        timeline.undo_to_redo().map(|undo| undo.start.position)
    }

    const COMPLETE: Option<Ending> = Some(Ending::Complete);

    #[test]
    fn each_redo_takes_back_one_undo() {
        let undo = (Undo, 0, COMPLETE);
        assert_eq!(next_redo(&[undo, undo]), Some(3));
        assert_eq!(next_redo(&[undo, undo, (Redo, 3, COMPLETE)]), Some(0));
        assert_eq!(next_redo(&[undo, (Redo, 0, COMPLETE)]), None);
    }

    #[test]
    fn an_interrupted_undo_and_its_repetition_are_one() {
        assert_eq!(next_redo(&[(Undo, 0, None), (Undo, 0, COMPLETE)]), Some(0));
    }

    #[test]
    fn a_redo_that_left_files_is_tried_again() {
        assert_eq!(next_redo(&[(Undo, 0, COMPLETE), (Redo, 0, Some(Ending::Partial))]), Some(0));
    }
}
