//! Appends to a journal. A live run and an undo may both have it open.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use reins_sys::LogError;
use reins_sys::lines::{LineFile, length_of_whole_lines};

use super::entry::Entry;
use super::line::{self, FILE, VERSION};

pub struct Appender {
    lines: LineFile,
    /// In a burst of changes, the run keeps the lock from one to the next.
    kept_lock: Option<Arc<JournalLock>>,
    /// How long the file is, if nobody else has added to it.
    expected_length: u64,
    /// Nobody else has added to it before this offset, since it was opened.
    checked_length: u64,
    has_written: bool,
}

/// The right to change the run's files. The run takes it for each change or burst, and an undo for all of
/// its work, so the run's changes wait while an undo goes on. It is an `flock` on the journal.
pub struct JournalLock(Arc<File>);

impl JournalLock {
    pub fn wait(file: Arc<File>) -> io::Result<Self> {
        rustix::io::retry_on_intr(|| {
            rustix::fs::flock(&*file, rustix::fs::FlockOperation::LockExclusive)
        })?;
        Ok(Self(file))
    }

    /// `None` if another process has it.
    pub fn try_take(file: Arc<File>) -> Option<Self> {
        file.try_lock().ok()?;
        Some(Self(file))
    }
}

impl Drop for JournalLock {
    fn drop(&mut self) {
        self.0.unlock().log_error("unlock the journal");
    }
}

/// Makes a history's folder. If the run's own has been removed, nobody could find it, so that fails.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    match fs::DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            Err(io::Error::new(error.kind(), format!("cannot make {}: {error}", folder.display())))
        }
        _ => Ok(()),
    }
}

impl Appender {
    pub fn open(folder: &Path) -> io::Result<Self> {
        create_folder(folder)?;
        let mut options = File::options();
        options.read(true).append(true).create(true).mode(0o600);
        let path = folder.join(FILE);
        let file = options.open(&path).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write to {}: {error}", path.display()))
        })?;
        let length = file.metadata()?.len();
        Ok(Self {
            lines: LineFile::new(file),
            kept_lock: None,
            expected_length: length,
            checked_length: length,
            has_written: false,
        })
    }

    pub fn file(&self) -> Arc<File> {
        self.lines.file().clone()
    }

    pub fn kept_lock(&self) -> Option<Arc<JournalLock>> {
        self.kept_lock.clone()
    }

    /// Keeps the lock until [`Appender::end_burst`], if many lines have just been added.
    pub fn keep_if_busy(&mut self, lock: &Arc<JournalLock>) {
        if self.lines.is_busy() {
            self.kept_lock = Some(lock.clone());
        }
    }

    /// Lets other processes add lines again.
    pub fn end_burst(&mut self) -> io::Result<()> {
        self.lines.end_burst()?;
        if self.kept_lock.take().is_some() {
            self.checked_length = self.expected_length;
        }
        Ok(())
    }

    pub fn append(&mut self, entries: impl IntoIterator<Item = Entry>) -> io::Result<()> {
        let mut lines = Vec::with_capacity(1024);
        if !self.has_written {
            self.remove_torn_line()?;
            // This line has no checksum, so that a reader of format 1 can tell why it must stop.
            serde_json::to_writer(&mut lines, &Entry::Format { version: VERSION })?;
            lines.push(b'\n');
        }
        for entry in entries {
            line::append(&mut lines, &entry)?;
        }
        if self.kept_lock.is_some() {
            self.lines.append(&lines)?;
        } else {
            self.lines.append_shared(&lines)?;
        }
        self.has_written = true;
        self.expected_length += lines.len() as u64;
        Ok(())
    }

    /// The latest lines, if another process has written some of them. The caller has the lock.
    pub fn lines_of_others(&mut self) -> io::Result<Option<Vec<u8>>> {
        let status = rustix::fs::fstat(self.lines.file())?;
        if status.st_nlink == 0 {
            return Err(io::Error::other(
                "the run's history has been removed, so nothing can be saved",
            ));
        }
        if status.st_size as u64 == self.expected_length {
            self.checked_length = self.expected_length;
            return Ok(None);
        }
        self.remove_torn_line()?;
        let length = self.lines.file().metadata()?.len();
        let mut lines = vec![0; length.saturating_sub(self.checked_length) as usize];
        self.lines.file().read_exact_at(&mut lines, self.checked_length)?;
        self.expected_length = length;
        self.checked_length = length;
        Ok(Some(lines))
    }

    /// A process that was killed may have left half a line, or the zeros of a burst.
    fn remove_torn_line(&mut self) -> io::Result<()> {
        let file = self.lines.file();
        let end = length_of_whole_lines(file)?;
        if end < file.metadata()?.len() {
            file.set_len(end)?;
            self.expected_length = self.expected_length.min(end);
            self.checked_length = self.checked_length.min(end);
        }
        Ok(())
    }
}
