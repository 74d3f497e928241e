//! Saves what a change is about to destroy, and writes the journal.
//!
//! For each change the supervisor calls [`Recorder::prepare`], [`Recorder::hold`] and
//! [`Recorder::commit`], then carries it out, and calls [`Recorder::cancel`] if that fails. A file
//! that it opened for writing is reported with [`Recorder::opened`] and [`Recorder::closed`], which
//! is how the run's versions are later told from other people's.

mod checkpoints;
mod live;
mod observing;
mod rebuildable;
mod saving;
mod versions;

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use live::Hold;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
pub use rebuildable::is_rebuildable_folder;
pub use saving::Authorship;
pub use versions::Opening;

use self::checkpoints::Checkpoints;
use self::observing::Observations;
use self::rebuildable::Rebuildable;
use self::saving::Fate;
use self::versions::OwnFiles;
use crate::contents::{Adoption, Saver};
use crate::disk::{self, Disk};
use crate::journal::{self, Appender, Entry, JournalSeal, Step};
use crate::state::{self, Content, State};

/// How many of the latest steps [`Recorder::opened`] can refer to.
const MAX_RECENT_STEPS: usize = 256;

/// A file that is held open, so that what is saved is what will be changed.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// Any descriptor of it, `O_PATH` included.
    pub file: &'a File,
    /// Its metadata just now.
    pub facts: &'a Metadata,
    /// Its name.
    pub path: &'a Path,
}

/// Something that is about to happen to a name. One system call may make several.
#[derive(Clone, Copy)]
pub enum Mutation<'a> {
    /// It is created.
    Create(&'a Path),
    /// A file or tree arrives there from somewhere that is not tracked.
    Import(&'a Path),
    /// Its content may change.
    Content(Subject<'a>),
    /// Its mode, owner, times or attributes change.
    Metadata(Subject<'a>),
    /// It is removed, or replaced by a later mutation of the same call.
    Delete(Subject<'a>),
    /// It leaves, with everything beneath it, for somewhere that is not tracked.
    Export(Subject<'a>),
    /// It moves to a free name.
    Rename(Subject<'a>, &'a Path),
    /// It swaps places with another.
    Exchange(Subject<'a>, &'a Path),
}

/// Mutations whose old contents are saved, ready for the journal.
#[derive(Default)]
pub struct Prepared {
    /// The first file that could not be saved, and why. Going ahead loses it.
    pub unsaved: Option<(PathBuf, String)>,
    steps: Vec<Step>,
    adoptions: Vec<Adoption>,
    /// How many undos of the live run had been noticed when the contents were saved.
    undos_seen: u64,
    /// What the last step will leave, where that is known beforehand.
    pub(crate) result: Option<State>,
}

impl Prepared {
    /// Whether a content of the run's own was dropped, for want of room.
    pub(crate) fn has_dropped_content(&self) -> bool {
        self.steps.iter().any(|step| match step {
            Step::Modify { was, .. } | Step::Delete { was, .. } => was.content.is_missing(),
            _ => false,
        })
    }

    fn note_unsaved(&mut self, path: &Path, error: &io::Error) {
        self.unsaved.get_or_insert_with(|| (path.to_owned(), error.to_string()));
    }
}

/// Writes one run's history.
pub struct Recorder {
    folder: PathBuf,
    pub(crate) saver: Arc<Saver>,
    /// Opened at the first change: most commands of most runs make none.
    journal: Mutex<Option<Appender>>,
    checkpoints: Mutex<Checkpoints>,
    own_files: Mutex<OwnFiles>,
    observations: Mutex<Observations>,
    rebuildable: Rebuildable,
    recent_steps: Mutex<VecDeque<RecentStep>>,
    last_adoptions: Mutex<Vec<Adoption>>,
    undos_seen: AtomicU64,
    undone_paths: Mutex<Vec<PathBuf>>,
}

/// A step after which its file has a content of the run's.
#[derive(Clone)]
struct RecentStep {
    seq: u64,
    path: PathBuf,
    kind: RecentKind,
}

#[derive(Clone, Copy, PartialEq)]
enum RecentKind {
    Created,
    Imported,
    Modified,
}

impl Recorder {
    /// Saves at most `limit` bytes in `folder`, which is made when first needed.
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self {
            saver: Saver::new(folder.clone(), limit),
            folder,
            journal: Mutex::default(),
            checkpoints: Mutex::default(),
            own_files: Mutex::default(),
            observations: Mutex::default(),
            rebuildable: Rebuildable::new(None),
            recent_steps: Mutex::default(),
            last_adoptions: Mutex::default(),
            undos_seen: AtomicU64::new(0),
            undone_paths: Mutex::default(),
        }
    }

    /// Names the folder in which build output is recognised. Without one, nothing counts as such.
    pub fn with_workspace(mut self, workspace: Option<&Path>) -> Self {
        self.rebuildable = Rebuildable::new(workspace);
        self
    }

    /// Saves what the mutations would destroy. This can be slow, and needs no lock.
    pub fn prepare(&self, mutations: &[Mutation<'_>]) -> Prepared {
        self.prepare_as(mutations, Authorship::Remembered)
    }

    pub(crate) fn prepare_as(&self, mutations: &[Mutation<'_>], author: Authorship) -> Prepared {
        let undos_seen = self.undos_seen.load(Ordering::SeqCst);
        let mut prepared = Prepared { undos_seen, ..Prepared::default() };
        for (index, mutation) in mutations.iter().enumerate() {
            let step = match *mutation {
                Mutation::Create(path) => Step::Create { path: path.into(), imported: false },
                Mutation::Import(path) => Step::Create { path: path.into(), imported: true },
                Mutation::Metadata(file) | Mutation::Content(file) if self.is_nameless(file) => {
                    // A deleted file can still be changed through a descriptor.
                    if let Err(error) = self.disown(file) {
                        prepared.note_unsaved(file.path, &error);
                    }
                    continue;
                }
                Mutation::Metadata(file) => {
                    let attributes = disk::attributes(file.file);
                    let was = State::new(file.facts, attributes, Content::Untouched);
                    Step::Modify { path: file.path.into(), was }
                }
                Mutation::Content(file) => {
                    let was = self.save(file, Fate::Stays, author, &mut prepared);
                    Step::Modify { path: file.path.into(), was }
                }
                Mutation::Delete(file) => {
                    let is_replaced = index + 1 < mutations.len();
                    let fate = if is_replaced { Fate::Replaced } else { Fate::Deleted };
                    let was = self.save(file, fate, author, &mut prepared);
                    Step::Delete { path: file.path.into(), was }
                }
                Mutation::Export(top) => {
                    self.save_beneath(top, &mut prepared);
                    let was = self.save(top, Fate::Stays, author, &mut prepared);
                    Step::Delete { path: top.path.into(), was }
                }
                Mutation::Rename(from, to) | Mutation::Exchange(from, to) => Step::Rename {
                    from: from.path.into(),
                    to: to.into(),
                    inode: from.facts.ino(),
                    exchange: matches!(mutation, Mutation::Exchange(..)),
                },
            };
            prepared.steps.push(step);
        }
        prepared
    }

    /// Writes the journal, just before the effect. `seq` is the change's record. Returns what
    /// [`Recorder::cancel`] needs.
    pub fn commit(&self, seq: u64, prepared: Prepared) -> io::Result<usize> {
        let Prepared { steps, mut adoptions, result, .. } = prepared;
        let count = steps.len();
        self.remember_steps(seq, &steps);
        let mut entries = self.checkpoints.lock().take_unwritten();
        let steps = self.observe_repositories(&steps).into_iter().chain(steps);
        entries.extend(steps.map(|step| Entry::Change { seq, step }));
        entries.extend(result.map(|state| Entry::Written { of: seq, state }));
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
        self.write([Entry::Settled { time: state::now(), ending: None }])?;
        Ok(Some(JournalSeal::of(&std::fs::read(self.folder.join(journal::FILE))?)))
    }

    pub(crate) fn write(&self, entries: impl IntoIterator<Item = Entry>) -> io::Result<()> {
        let dropped = self.saver.take_dropped();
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
            Step::Create { imported: true, .. } => RecentKind::Imported,
            Step::Create { .. } => RecentKind::Created,
            Step::Modify { was, .. } if was.content != Content::Untouched => RecentKind::Modified,
            _ => return,
        };
        let mut recent = self.recent_steps.lock();
        recent.truncate(MAX_RECENT_STEPS);
        recent.push_front(RecentStep { seq, path: step.path().to_owned(), kind });
    }

    fn recent_step(&self, path: &Path) -> Option<RecentStep> {
        let recent = self.recent_steps.lock();
        recent.iter().find(|step| step.path.as_os_str() == path.as_os_str()).cloned()
    }

    fn is_nameless(&self, subject: Subject<'_>) -> bool {
        match subject.facts.nlink() {
            0 => true,
            1 => self.saver.is_adopted(subject.facts),
            _ => false,
        }
    }

    fn save_beneath(&self, top: Subject<'_>, prepared: &mut Prepared) {
        let first = prepared.steps.len();
        let walked = Disk::default().walk(top.path, &mut |found| {
            let was = self.save(found.subject(), Fate::Stays, Authorship::Remembered, prepared);
            prepared.steps.push(Step::Delete { path: found.path.as_path().into(), was });
            Ok(())
        });
        // What is in a folder goes before the folder does.
        prepared.steps[first..].reverse();
        if let Err(error) = walked {
            prepared.note_unsaved(top.path, &error);
        }
    }
}
