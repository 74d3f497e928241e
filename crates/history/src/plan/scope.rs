//! Which steps an undo or a diff is about. Whatever the others did counts as someone else's edit.

use std::io;
use std::path::PathBuf;

use reins_git::refs::STASH;

use crate::journal::{
    BY_REINS, Cursor, Entry, Journal, Lines, PastSession, PathFilter, SequelFilter, Session,
    SessionKind, Span, Step, Timeline,
};

/// Lines of the journal, each with its position.
pub type Selected<'a> = Vec<(usize, &'a Entry)>;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Everything from a position on.
    Since(usize),
    /// What still stands of one prompt or command.
    Span(&'a Span),
    /// An undo, for its redo.
    Undo(&'a PastSession),
}

impl Scope<'_> {
    /// The position of the first step to rewind.
    pub fn back_to(self) -> usize {
        match self {
            Self::Since(position) => position,
            Self::Span(span) => span.start.position,
            Self::Undo(undo) => undo.start.position,
        }
    }

    /// The journal's line for taking it back.
    pub fn session(self) -> Session {
        let is_redo = matches!(self, Self::Undo(_));
        let kind = if is_redo { SessionKind::Redo } else { SessionKind::Undo };
        let is_one_checkpoint = matches!(self, Self::Span(_));
        Session { is_one_checkpoint, ..Session::new(kind, self.back_to()) }
    }

    /// Reads the lines that bear on it. With `paths`, they need only be enough for a diff of those.
    pub fn read(self, journal: &Journal, paths: &[PathBuf]) -> io::Result<Lines> {
        let timeline = &journal.timeline;
        let is_in_own_session = |position| {
            timeline.session_at(position).is_some_and(|session| self.includes(session, timeline))
        };
        match self {
            Self::Since(_) => {
                let mut filter = PathFilter::new(journal, paths)?;
                journal.read(Cursor::default(), |_, line| {
                    filter.as_mut().is_none_or(|filter| filter.wants(line))
                })
            }
            Self::Undo(undo) => journal.read(undo.start, |position, _| is_in_own_session(position)),
            Self::Span(span) => {
                let mut sequels = SequelFilter::default();
                journal.read(span.start, |position, line| {
                    if position < span.end {
                        sequels.note(line);
                        return true;
                    }
                    sequels.wants(line) || is_in_own_session(position) || !journal.can_be_filtered()
                })
            }
        }
    }

    /// Picks its steps, and their results, from the lines that were read.
    pub fn select<'l>(self, lines: &'l Lines, timeline: &Timeline) -> Selected<'l> {
        let steps_of_run = match self {
            Self::Since(_) => 0..usize::MAX,
            Self::Span(span) => span.lines(),
            Self::Undo(_) => 0..0,
        };
        // A step that one of these has taken back is not taken back again.
        let mut other_undos = timeline.undos_over(steps_of_run.clone());
        other_undos.retain(|undo| !self.includes(undo, timeline));
        let is_in_scope = |&(position, entry): &(usize, &Entry)| match entry {
            Entry::Change { seq, step, .. } if *seq != BY_REINS => {
                steps_of_run.contains(&position)
                    && (observes_stash(step) || !timeline.is_undone(&other_undos, position, step))
            }
            Entry::Written { of, .. } | Entry::Folder { of, .. } if *of != BY_REINS => true,
            _ => timeline.session_at(position).is_none_or(|own| self.includes(own, timeline)),
        };
        lines.entries.iter().map(|(at, entry)| (*at, entry)).filter(is_in_scope).collect()
    }

    fn includes(self, session: &PastSession, timeline: &Timeline) -> bool {
        match self {
            Self::Since(position) => {
                session.start.position < position || timeline.is_rewound_from(position, session)
            }
            Self::Span(span) => {
                let covers = &timeline.undo_behind(session).covers;
                !covers.is_empty() && span.start.position <= covers.start && covers.end <= span.end
            }
            Self::Undo(undo) => undo.start.position <= session.start.position,
        }
    }
}

/// A file that an earlier undo left may have come out of one of those stashes.
fn observes_stash(step: &Step) -> bool {
    matches!(step, Step::Observe { .. }) && step.path().ends_with(STASH)
}
