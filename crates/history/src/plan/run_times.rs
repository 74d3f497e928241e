//! When a run and its sessions were at work. Where there is no hash to go by, a file that changed
//! later was changed by someone else.

use crate::journal::{END_OF_TIME, State, Time, Timeline};

#[derive(Clone, Copy)]
pub struct RunTimes<'a> {
    /// The steps in question came after this time.
    pub began: Time,
    /// The run made none of them after this time.
    pub ended: Time,
    /// Format 1 has none.
    pub has_birth_times: bool,
    pub timeline: &'a Timeline,
}

impl RunTimes<'_> {
    /// A live file's state, as the journal would identify it. Without birth times, only a file
    /// that was born after the run is told from one with the same inode number.
    pub fn identified(&self, mut state: State) -> State {
        if !self.has_birth_times {
            state.born.take_if(|born| *born <= self.ended);
        }
        state
    }

    /// The time after which the run or the session that wrote a line made no change.
    pub fn settled_after(&self, position: usize) -> Time {
        // An interrupted session may have been writing its last file for any length of time.
        let session = self.timeline.session_at(position);
        session.map_or(self.ended, |session| session.settled.unwrap_or(END_OF_TIME))
    }

    /// The time after which neither the run nor any session made a change.
    pub fn last_activity(&self) -> Time {
        let last = self.timeline.sessions.iter().rfind(|session| session.has_steps);
        let settled = last.map(|session| self.settled_after(session.start.position));
        self.ended.max(settled.unwrap_or_default())
    }
}
