//! Which run has each session.

use crate::event::RunNumber;

/// Joins a run's number to a session's id, where two agents have chosen the same.
const ALIAS_MARK: &str = "@reins-";
/// An agent may start sessions of its own, as for subagents. Past this, the oldest are forgotten.
const MAX_SESSIONS: usize = 10_000;

pub struct Session {
    /// What the editor calls it.
    pub id: String,
    pub run: RunNumber,
    /// Whether the editor has opened it, and not closed it.
    pub is_open: bool,
}

/// What the agent calls the session that the editor calls `id`.
pub fn agents_id(id: &str) -> &str {
    id.rsplit_once(ALIAS_MARK).map_or(id, |(own, _)| own)
}

/// The one that the editor has used last comes last.
#[derive(Default)]
pub struct Sessions(Vec<Session>);

impl Sessions {
    pub fn run_of(&self, id: &str) -> Option<RunNumber> {
        self.0.iter().rfind(|session| session.id == id).map(|session| session.run)
    }

    /// The editor's id for a session that a run names. No run can name another's.
    pub fn editors_id(&mut self, run: RunNumber, named: &str) -> String {
        let is_it = |session: &&Session| session.run == run && agents_id(&session.id) == named;
        if let Some(session) = self.0.iter().rfind(is_it) {
            return session.id.clone();
        }
        let is_taken = self.run_of(named).is_some() || named.contains(ALIAS_MARK);
        let id = if is_taken { format!("{named}{ALIAS_MARK}{run}") } else { named.to_owned() };
        if self.0.len() >= MAX_SESSIONS {
            self.0.retain(|session| session.is_open);
        }
        self.0.push(Session { id: id.clone(), run, is_open: false });
        id
    }

    /// Makes it the latest, and `run`'s.
    pub fn open(&mut self, id: &str, run: RunNumber) {
        self.close(id);
        self.0.push(Session { id: id.to_owned(), run, is_open: true });
    }

    /// Makes it the last choice for a question.
    pub fn open_in_background(&mut self, id: &str, run: RunNumber) {
        self.open(id, run);
        self.0.rotate_right(1);
    }

    /// Sends its messages to `run`, which has yet to say that it can load it.
    pub fn assign(&mut self, id: &str, run: RunNumber) {
        if self.run_of(id) != Some(run) {
            self.close(id);
            self.0.push(Session { id: id.to_owned(), run, is_open: false });
        }
    }

    pub fn close(&mut self, id: &str) {
        self.0.retain(|session| session.id != id);
    }

    /// The open sessions of a run, the latest first.
    pub fn open_in(&self, run: RunNumber) -> impl Iterator<Item = &str> {
        let open = self.0.iter().rev().filter(move |session| session.run == run && session.is_open);
        open.map(|session| session.id.as_str())
    }

    pub fn has_any_open(&self) -> bool {
        self.0.iter().any(|session| session.is_open)
    }
}
