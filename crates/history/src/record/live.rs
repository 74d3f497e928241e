//! Lets an undo work on a live run. The undo is another process: it takes the journal's lock, and
//! the run learns what it did from the lines that it added.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use reins_sys::LogError;

use super::interrupted::{remove_temporary_of, unperformed_steps};
use super::mutation::Prepared;
use super::recorder::Recorder;
use crate::journal::{self, Appender, Entry, JournalLock};

/// While this lives, no undo of the run starts.
pub struct Hold {
    _lock: Arc<JournalLock>,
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

    /// Gives up the lock that is kept in a burst of changes. To be called about twice a second.
    pub fn end_burst(&self) -> io::Result<()> {
        self.journal.lock().as_mut().map_or(Ok(()), Appender::end_burst)
    }

    /// Calls `wait` while the lock is taken for no more than one change, so that an undo can get it.
    pub fn making_way_for_undo<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.awaited_undos.fetch_add(1, Ordering::SeqCst);
        self.end_burst().log_error("give up the journal's lock");
        let outcome = wait();
        self.awaited_undos.fetch_sub(1, Ordering::SeqCst);
        outcome
    }

    /// Learns what an undo has done, so that the next change need not start again. One thread at a
    /// time may call this or [`Recorder::hold`].
    pub fn notice_undo(&self) -> io::Result<()> {
        let has_journal = self.journal.lock().is_some();
        if has_journal { self.wait_for_undo().map(drop) } else { Ok(()) }
    }

    pub(super) fn wait_for_undo(&self) -> io::Result<Hold> {
        if let Some(lock) = self.journal()?.kept_lock() {
            return Ok(Hold { _lock: lock });
        }
        let file = self.journal()?.file();
        let lock = Arc::new(JournalLock::wait(file)?);
        self.catch_up()?;
        let mut journal = self.journal()?;
        if self.awaited_undos.load(Ordering::SeqCst) == 0 {
            journal.keep_if_busy(&lock);
        }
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
