//! Lets an undo work on a live run. The undo is another process: it takes the journal's lock, and
//! the run learns what it did from the lines that it added.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use reins_git::is_inside_git_folder;
use reins_sys::LogError;

use super::interrupted::{is_temporary, remove_temporary_of, unperformed_steps};
use super::mutation::Prepared;
use super::recorder::Recorder;
use crate::journal::{self, BY_REINS, Entry, JournalLock, State, Step};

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

    /// The files that undos have changed since the last call, apart from git's own, in order.
    /// It never waits: an undo that is still at work is reported by a later call.
    pub fn take_undone(&self) -> Vec<PathBuf> {
        let is_open = self.journal.lock().is_some();
        // A lock belongs to the open file, so sharing the run's own would release its hold.
        if is_open
            && let Ok(file) = std::fs::File::open(self.folder.join(journal::FILE))
            && let Some(_lock) = JournalLock::try_take(file.into())
        {
            self.catch_up().log_error("read what an undo did");
        }
        let mut paths = std::mem::take(&mut *self.undone_paths.lock());
        paths.sort();
        paths.dedup();
        paths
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
        self.undone_paths.lock().extend(changed_files(&entries));
        Ok(())
    }
}

fn changed_files(entries: &[(usize, Entry)]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for (_, entry) in entries {
        let Entry::Change { seq: BY_REINS, step } = entry else { continue };
        let is_directory = match step {
            Step::Create { path, .. } => path.path().is_dir(),
            _ => step.was().is_some_and(State::is_directory),
        };
        for path in step.changed_paths() {
            let is_internal = is_inside_git_folder(path) || is_temporary(path);
            if !is_directory && !is_internal {
                paths.push(path.to_owned());
            }
        }
    }
    paths
}
