//! The writer of a history: its state, and the lines for changes and checkpoints.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use reins_sys::LogError;

use super::checkpoints::Checkpoints;
use super::mutation::Prepared;
use super::observing::Observations;
use super::originals::ReadFiles;
use super::own_files::OwnFiles;
use super::rebuildable::Rebuildable;
use crate::journal::{self, Appender, CheckpointKind, Content, Entry, JournalSeal, Step};
use crate::saved::{Adoption, ContentWriter, Priority};

/// How many of the latest steps [`Recorder::opened`] can refer to.
const MAX_RECENT_STEPS: usize = 256;

/// Writes one run's history.
pub struct Recorder {
    pub(super) folder: PathBuf,
    pub(crate) writer: Arc<ContentWriter>,
    /// Opened at the first change: most commands of most runs make none.
    pub(super) journal: Mutex<Option<Appender>>,
    pub(super) checkpoints: Mutex<Checkpoints>,
    pub(super) own_files: Mutex<OwnFiles>,
    pub(super) read_files: Mutex<ReadFiles>,
    observations: Mutex<Observations>,
    pub(super) rebuildable: Rebuildable,
    recent_steps: Mutex<VecDeque<RecentStep>>,
    last_adoptions: Mutex<Vec<Adoption>>,
    pub(super) undos_seen: AtomicU64,
    pub(super) awaited_undos: AtomicU64,
}

/// A step after which its file has a content of the run's.
#[derive(Clone)]
pub struct RecentStep {
    pub seq: u64,
    pub path: PathBuf,
    pub kind: RecentKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RecentKind {
    Created,
    Imported,
    Modified,
}

impl Recorder {
    /// Saves at most `limit` bytes in `folder`, which is made when first needed.
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self {
            writer: ContentWriter::new(folder.clone(), limit),
            folder,
            journal: Mutex::default(),
            checkpoints: Mutex::default(),
            own_files: Mutex::default(),
            read_files: Mutex::default(),
            observations: Mutex::default(),
            rebuildable: Rebuildable::new(None),
            recent_steps: Mutex::default(),
            last_adoptions: Mutex::default(),
            undos_seen: AtomicU64::new(0),
            awaited_undos: AtomicU64::new(0),
        }
    }

    /// Names the folder in which build output is recognised. Without one, nothing counts as such.
    pub fn with_workspace(mut self, workspace: Option<&Path>) -> Self {
        self.rebuildable = Rebuildable::new(workspace);
        self
    }

    /// Marks a point that undo can go back to. `seq` is the latest record of the log, and `label`
    /// is free of secrets. All that was saved before a prompt survives a power cut.
    ///
    /// A [`CheckpointKind::Prompt`] that comes just after an [`CheckpointKind::Enter`] gives that
    /// one its label. A checkpoint that no change follows is dropped.
    pub fn checkpoint(&self, seq: u64, kind: CheckpointKind, label: &str) {
        self.checkpoints.lock().add(seq, kind, label, std::time::Instant::now());
        match kind {
            CheckpointKind::Command => {}
            // The terminal must not wait for the disk.
            CheckpointKind::Enter => {
                let flush = self.flusher(Priority::OwnLarge);
                let flush = move || flush().log_error("flush the history");
                std::thread::Builder::new().spawn(flush).log_error("start a flush");
            }
            CheckpointKind::Prompt | CheckpointKind::Manual => {
                self.flush(Priority::OwnLarge).log_error("flush the history");
            }
        }
    }

    /// Writes the journal, just before the effect. `seq` is the change's record. Returns what
    /// [`Recorder::cancel`] needs.
    pub fn commit(&self, seq: u64, prepared: Prepared) -> io::Result<usize> {
        let Prepared { steps, mut adoptions, result, is_uncertain, .. } = prepared;
        let count = steps.len();
        self.remember_steps(seq, &steps);
        let mut entries = self.checkpoints.lock().take_unwritten();
        let epoch = self.checkpoints.lock().epoch;
        let observed = self.observations.lock().before(&steps, epoch, &self.writer);
        let change = |step, is_uncertain| Entry::Change { seq, step, is_uncertain };
        entries.extend(observed.into_iter().map(|step| change(step, false)));
        entries.extend(steps.into_iter().map(|step| change(step, is_uncertain)));
        entries.extend(result.map(|state| Entry::written(seq, state)));
        self.write(entries)?;
        for adoption in &mut adoptions {
            adoption.is_confirmed = true;
        }
        *self.last_adoptions.lock() = adoptions;
        Ok(count)
    }

    /// Takes back the last commit, whose effect failed.
    pub fn cancel(&self, count: usize) -> io::Result<()> {
        let mut adoptions = std::mem::take(&mut *self.last_adoptions.lock());
        for adoption in &mut adoptions {
            adoption.is_confirmed = false;
        }
        drop(adoptions);
        self.write([Entry::Cancel { count }])
    }

    /// Ends the run's part of the journal, once its processes have gone and every file is
    /// [`Recorder::closed`]. Returns what its log is to seal, unless nothing was changed.
    pub fn finish(&self) -> io::Result<Option<JournalSeal>> {
        if self.journal.lock().is_none() {
            return Ok(None);
        }
        let _hold = self.wait_for_undo()?;
        self.save_last_versions();
        self.write([Entry::settled(journal::now())])?;
        self.end_burst()?;
        self.flush(Priority::Essential)?;
        JournalSeal::of(&self.folder, u64::MAX).map(Some)
    }

    /// Makes the journal, and the contents of at least this priority, survive a power cut.
    pub(crate) fn flush(&self, least: Priority) -> io::Result<()> {
        self.flusher(least)()
    }

    fn flusher(&self, least: Priority) -> impl FnOnce() -> io::Result<()> + use<> {
        let journal = self.journal.lock().as_ref().map(Appender::file);
        let writer = self.writer.clone();
        move || match journal {
            Some(journal) => writer.flush(least).and_then(|()| journal.sync_data()),
            None => Ok(()),
        }
    }

    pub(crate) fn write(&self, entries: impl IntoIterator<Item = Entry>) -> io::Result<()> {
        let dropped = self.writer.take_dropped();
        self.journal()?.append(dropped.into_iter().chain(entries))
    }

    pub(crate) fn journal(&self) -> io::Result<MappedMutexGuard<'_, Appender>> {
        let mut journal = self.journal.lock();
        let appender = match journal.take() {
            Some(appender) => appender,
            None => Appender::open(&self.folder)?,
        };
        Ok(MutexGuard::map(journal, |journal| journal.insert(appender)))
    }

    fn remember_steps(&self, seq: u64, steps: &[Step]) {
        for step in steps {
            if let Step::Delete { was, .. } = step {
                self.own_files.lock().note_deleted(was.identity());
            }
        }
        let Some(step) = steps.last() else { return };
        let kind = match step {
            Step::Create { whole: true, .. } => RecentKind::Imported,
            Step::Create { .. } => RecentKind::Created,
            Step::Modify { was, .. } if was.content != Content::Untouched => RecentKind::Modified,
            _ => return,
        };
        let mut recent = self.recent_steps.lock();
        recent.truncate(MAX_RECENT_STEPS);
        recent.push_front(RecentStep { seq, path: step.path().to_owned(), kind });
    }

    pub(super) fn recent_step(&self, path: &Path) -> Option<RecentStep> {
        let recent = self.recent_steps.lock();
        recent.iter().find(|step| step.path.as_os_str() == path.as_os_str()).cloned()
    }
}
