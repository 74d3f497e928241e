//! Lets an undo work on a live run. The undo is another process: it takes the journal's lock, and
//! the run learns what it did from the lines that it added.

use std::io;
use std::sync::atomic::Ordering;

use super::interrupted::{remove_temporary_of, unperformed_steps};
use super::mutation::Prepared;
use super::recorder::Recorder;
use crate::journal::{self, Entry, JournalLock};

/// While this lives, no undo of the run starts.
pub struct Hold {
    _lock: JournalLock,
}

impl Recorder {
    /// Waits for any undo to end, and keeps others off while a change is committed and carried
    /// out. One thread at a time may call this.
    ///
    /// `None` if an undo has run since the change was prepared. The files may be others now, so
    /// the change must be resolved and prepared again.
    pub fn hold(&self, prepared: &Prepared) -> io::Result<Option<Hold>> {
        let hold = self.wait_for_undo()?;
        let is_current = prepared.undos_seen == self.undos_seen.load(Ordering::SeqCst);
        Ok(is_current.then_some(hold))
    }

    pub(super) fn wait_for_undo(&self) -> io::Result<Hold> {
        let file = self.journal()?.file();
        let lock = JournalLock::wait(file)?;
        self.catch_up()?;
        Ok(Hold { _lock: lock })
    }

    fn catch_up(&self) -> io::Result<()> {
        let Some(lines) = self.journal()?.lines_of_others()? else { return Ok(()) };
        self.undos_seen.fetch_add(1, Ordering::SeqCst);
        let mut entries = journal::parse_lines(&lines);

        let last_boundary = entries
            .iter()
            .rfind(|(_, entry)| matches!(entry, Entry::Session(_) | Entry::Settled { .. }));
        if matches!(last_boundary, Some((_, Entry::Session(_)))) {
            let unperformed = unperformed_steps(&mut entries);
            for (_, entry) in &unperformed {
                remove_temporary_of(entry);
            }
            let count = unperformed.len();
            self.write([Entry::Cancel { count }, Entry::settled(journal::now())])?;
        }
        Ok(())
    }
}
