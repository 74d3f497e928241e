//! One file that the run has opened for writing, from then until it has closed it.
//!
//! ```text
//! Writing ── a checkpoint, or someone else's write ──▶ Resting ── it changes again ──▶ Writing
//! ```
//!
//! Each time that it is `Writing`, the journal has one more change for it. So a prompt owns what
//! was written during it, and what another wrote lies between two of the run's changes.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_history::{Opening, Recorder, SavedVersion, Subject};
use reins_model::{Record, Verdict, text};
use reins_supervisor::{Call, evidence};
use reins_sys::file::fd_path;

use crate::decide::RunContext;
use crate::support::{OpenFile, OrWarn, Writers, describe, file_id, traps_writes};

/// The content of a file up to this size is remembered after each of the run's writes.
const SMALL_FILE_BYTES: u64 = 128 << 10;
/// A larger text could not be merged.
const MAX_REMEMBERED_BYTES: u64 = 4 << 20;
/// How often a file between those sizes is read.
const REMEMBER_INTERVAL: Duration = Duration::from_secs(1);
/// A sparse file costs nothing to make, so hashing its holes could keep the run from ever ending.
const MAX_HASHED_HOLE_BYTES: u64 = 1 << 30;

pub const WRITE_JOURNAL: &str = "keep the journal for undo up to date";

/// What versions are written to.
pub struct VersionLog {
    pub run: Arc<RunContext>,
    pub recorder: Arc<Recorder>,
    /// Held from a change's commit to its outcome, which the recorder takes one at a time.
    pub commit_lock: Mutex<()>,
}

/// Who opened a file, and by which name.
pub struct Author {
    pub path: PathBuf,
    pub pid: i32,
    program: PathBuf,
}

pub struct Version {
    pub open: OpenFile,
    pub author: Author,
    phase: Phase,
    /// The latest content that is known to have nobody else's writes in it.
    clean: Option<Content>,
    /// As of when `clean` was last known to be current.
    writers: Writers,
    /// Whether it has been open at a checkpoint.
    pub has_seen_checkpoint: bool,
    /// How much has been saved of it at commands, since the last prompt.
    pub saved_bytes: u64,
}

enum Phase {
    Unjournalled,
    /// What is written belongs to this change.
    Writing(Opening),
    /// The last change is complete, and the next one will start from this.
    Resting(Box<SavedVersion>),
}

struct Content {
    metadata: Metadata,
    /// `None` for a large file.
    bytes: Option<Vec<u8>>,
    read_at: Instant,
}

/// How a resting file is checked for changes.
#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    /// By its size and times.
    Quick,
    /// A small file is read too, since writes through a mapping need not change its times.
    Thorough,
}

impl Author {
    pub fn of(call: &Call<'_>, path: &Path) -> Self {
        Self { path: path.to_owned(), pid: call.pid(), program: call.program_path().to_owned() }
    }

    fn record<'a>(&'a self, log: &VersionLog, action: &'a str, change: &'a str) -> Record<'a> {
        Record {
            pid: self.pid,
            program: text::of_path(&self.program),
            action: action.into(),
            target: describe::path(&log.run.policy, &self.path),
            change: Some(change.into()),
            ..Record::default()
        }
    }
}

impl VersionLog {
    /// Calls `wait`, during which an undo may change the run's files.
    pub fn making_way_for_undo<T>(&self, wait: impl FnOnce() -> T) -> T {
        let outcome = self.recorder.making_way_for_undo(wait);
        let _commit = self.commit_lock.lock();
        // A change that started again would ask its question again.
        self.recorder.notice_undo().or_warn(&self.run.reporter, WRITE_JOURNAL);
        outcome
    }

    /// Records the last version of a file that the run has closed. `file` is open for reading.
    pub fn closed(
        &self,
        author: &Author,
        opening: Option<&Opening>,
        file: &File,
    ) -> io::Result<()> {
        let (sha256, bytes) = self.hash(opening, file)?;
        // Where `write` is trapped, that name is taken by the records of the calls.
        let action = if traps_writes(&self.run.policy.settings) { "version" } else { "write" };
        self.run.decider.note(&mut Record {
            sha256: sha256.map(hex::encode),
            bytes: Some(bytes),
            ..author.record(self, action, "closed")
        });
        Ok(())
    }

    /// Journals the version too. The file is read only once for both.
    fn hash(&self, opening: Option<&Opening>, file: &File) -> io::Result<(Option<[u8; 32]>, u64)> {
        if let Some(opening) = opening
            && let Some((sha256, bytes)) = self.recorder.closed(opening, file)?
        {
            return Ok((Some(sha256), bytes));
        }
        let metadata = file.metadata()?;
        if metadata.len().saturating_sub(metadata.blocks() * 512) > MAX_HASHED_HOLE_BYTES {
            return Ok((None, metadata.len()));
        }
        evidence::hash(file).map(|written| (Some(written.sha256), written.bytes))
    }
}

impl Version {
    pub fn new(open: OpenFile, author: Author, opening: Option<Opening>) -> io::Result<Self> {
        let metadata = open.file.metadata()?;
        Ok(Self {
            author,
            clean: opening.is_some().then(|| Content::read(&open.file, metadata, SMALL_FILE_BYTES)),
            phase: opening.map_or(Phase::Unjournalled, Phase::Writing),
            writers: open.known_writers(),
            has_seen_checkpoint: false,
            saved_bytes: 0,
            open,
        })
    }

    pub fn size(&self) -> u64 {
        self.open.file.metadata().map_or(0, |metadata| metadata.len())
    }

    /// Brings the journal up to date with the file. Returns whether the run still has it open.
    pub fn look(&mut self, log: &VersionLog, check: Check) -> io::Result<bool> {
        let mut writers = self.open.writers();
        if matches!(self.phase, Phase::Unjournalled) {
            return Ok(writers.has_run);
        }
        if writers.has_run && !writers.may_have_others && !self.others_have_written(&writers) {
            let before = writers;
            let content = self.read_if_changed(writers.own_writes != self.writers.own_writes)?;
            // Someone may have come meanwhile.
            writers = self.open.writers();
            if content.is_some() && !writers.may_have_others && !self.others_have_written(&writers)
            {
                self.clean = content;
                self.writers = before;
            }
        }
        if self.others_have_written(&writers) {
            let is_mixed = writers.own_writes != self.writers.own_writes;
            self.writers = writers;
            self.set_apart_others_write(log, is_mixed)?;
        } else if check == Check::Thorough || !writers.has_run {
            self.resume_if_changed(log, Check::Thorough)?;
        } else if !writers.may_have_others {
            self.resume_if_changed(log, Check::Quick)?;
        }
        Ok(writers.has_run)
    }

    /// Ends the current change with what the file holds now.
    pub fn rest(&mut self, log: &VersionLog) -> io::Result<()> {
        let Phase::Writing(opening) = &self.phase else { return Ok(()) };
        self.writers.own_writes = self.open.known_writers().own_writes;
        let metadata = self.open.file.metadata()?;
        let version = log.recorder.end_change(opening, self.subject(&metadata))?;
        self.saved_bytes += metadata.len();
        self.phase = Phase::Resting(Box::new(version));
        self.clean = Some(Content::read(&self.open.file, metadata, SMALL_FILE_BYTES));
        Ok(())
    }

    /// An undo that has rewritten the file has journalled that itself.
    pub fn follow_undo(&mut self, log: &VersionLog) -> io::Result<()> {
        let writers = self.open.writers();
        if !self.others_have_written(&writers) || matches!(self.phase, Phase::Unjournalled) {
            return Ok(());
        }
        self.writers = writers;
        self.rest_at_others_content(log)
    }

    /// Begins a new change, unless one is under way or the file has lost its name.
    pub fn resume(&mut self, log: &VersionLog) -> io::Result<()> {
        let Phase::Resting(version) = &self.phase else { return Ok(()) };
        let _commit = log.commit_lock.lock();
        let metadata = self.open.file.metadata()?;
        let path = fd_path(&self.open.file).read_link()?;
        let is_named = path.metadata().is_ok_and(|named| file_id(&named) == file_id(&metadata));
        if !is_named || !log.run.locations.is_journalled(&path) {
            return Ok(());
        }
        self.author.path = path;
        let mut record =
            Record { verdict: Some(Verdict::Allow), ..self.author.record(log, "write", "content") };
        let seq = log.run.log.append(&mut record)?;
        let opening = log.recorder.begin_change(seq, version, self.subject(&metadata))?;
        self.phase = opening.map_or(Phase::Unjournalled, Phase::Writing);
        Ok(())
    }

    /// Records the last version, once the run has closed the file.
    pub fn close(&self, log: &VersionLog) -> io::Result<()> {
        let opening = if let Phase::Writing(opening) = &self.phase { Some(opening) } else { None };
        log.closed(&self.author, opening, &self.open.file)
    }

    fn others_have_written(&self, writers: &Writers) -> bool {
        writers.writes_by_others > self.writers.writes_by_others
    }

    /// Whatever was written since the last clean content counts as theirs, so undo keeps it.
    /// If some of the run's writes are mixed in with that, undo says that it leaves the file.
    fn set_apart_others_write(&mut self, log: &VersionLog, is_mixed: bool) -> io::Result<()> {
        let Some(clean) = self.clean.take() else { return Ok(()) };
        if clean.is_current(&self.open.file)? {
            self.clean = Some(clean);
            return Ok(());
        }
        self.end_before_others_write(log, &clean, is_mixed)?;
        // A write of the run's may have come just now, and have been saved with theirs.
        let own_writes = self.open.known_writers().own_writes;
        if !is_mixed && own_writes != self.writers.own_writes {
            self.writers.own_writes = own_writes;
            self.end_before_others_write(log, &clean, true)?;
        }
        Ok(())
    }

    fn end_before_others_write(
        &mut self,
        log: &VersionLog,
        clean: &Content,
        is_mixed: bool,
    ) -> io::Result<()> {
        if is_mixed {
            self.resume(log)?;
        }
        if let Phase::Writing(opening) = &self.phase {
            let bytes = clean.bytes.as_deref().filter(|_| !is_mixed);
            log.recorder.end_change_earlier(opening, &clean.metadata, bytes)?;
        }
        self.rest_at_others_content(log)
    }

    fn rest_at_others_content(&mut self, log: &VersionLog) -> io::Result<()> {
        let metadata = self.open.file.metadata()?;
        self.phase = Phase::Resting(Box::new(log.recorder.save_others(self.subject(&metadata))));
        self.clean = Some(Content::read(&self.open.file, metadata, MAX_REMEMBERED_BYTES));
        Ok(())
    }

    fn resume_if_changed(&mut self, log: &VersionLog, check: Check) -> io::Result<()> {
        let Phase::Resting(version) = &self.phase else { return Ok(()) };
        let file = &self.open.file;
        let has_changed = !version.has_size_and_time_of(&file.metadata()?)
            || check == Check::Thorough && !version.has_content_of(file)?;
        if has_changed { self.resume(log) } else { Ok(()) }
    }

    fn read_if_changed(&self, was_written: bool) -> io::Result<Option<Content>> {
        let metadata = self.open.file.metadata()?;
        let is_due = self.clean.as_ref().is_none_or(|clean| {
            let is_unread = clean.bytes.is_none() && metadata.len() <= MAX_REMEMBERED_BYTES;
            let may_read =
                metadata.len() <= SMALL_FILE_BYTES || clean.read_at.elapsed() > REMEMBER_INTERVAL;
            is_unread || may_read && (was_written || !clean.has_size_and_time_of(&metadata))
        });
        Ok(is_due.then(|| Content::read(&self.open.file, metadata, MAX_REMEMBERED_BYTES)))
    }

    fn subject<'a>(&'a self, metadata: &'a Metadata) -> Subject<'a> {
        Subject { file: &self.open.file, metadata, path: &self.author.path }
    }
}

impl Content {
    fn read(file: &File, metadata: Metadata, limit: u64) -> Self {
        let mut bytes = (metadata.len() <= limit).then(|| vec![0; metadata.len() as usize]);
        bytes.take_if(|bytes| file.read_exact_at(bytes, 0).is_err());
        Self { metadata, bytes, read_at: Instant::now() }
    }

    fn has_size_and_time_of(&self, now: &Metadata) -> bool {
        now.len() == self.metadata.len() && now.modified().ok() == self.metadata.modified().ok()
    }

    fn is_current(&self, file: &File) -> io::Result<bool> {
        let now = Self::read(file, file.metadata()?, MAX_REMEMBERED_BYTES);
        Ok(self.has_size_and_time_of(&now.metadata)
            && (self.bytes.is_none() || self.bytes == now.bytes))
    }
}
