//! Guesses which files the run will open next. A search goes through each folder in the order of
//! its entries, and into each subfolder as it comes to it.

use std::fs::ReadDir;
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use reins_sys::LogError;

use crate::support::{Event, Shutdown};

/// A run that has opened fewer new files than this is going through no tree.
const MIN_MISSES: usize = 64;
/// The first batch has this many files, and each further one twice as many, up to the limit.
const FIRST_BATCH: usize = 512;
const MAX_BATCH: usize = 32_768;
/// After a batch, some of the misses are only the caller catching up with it.
const MISSES_BETWEEN_BATCHES: usize = 8;
const LOWEST_PRIORITY: i32 = 19;

pub struct ReadAhead {
    misses: Mutex<Misses>,
    has_work: Event,
}

/// The opens that had to wait for a look into their file.
struct Misses {
    until_next_batch: usize,
    /// The file after which the current batch begins.
    start: Option<PathBuf>,
}

/// The files that come after one, until the end of its tree.
struct FilesAfter<'a> {
    is_wanted: &'a dyn Fn(&Path) -> bool,
    /// The folders that are being listed, the innermost last.
    open: Vec<ReadDir>,
    /// All of this has been passed once `open` is empty.
    passed: PathBuf,
}

impl ReadAhead {
    pub fn new() -> io::Result<Self> {
        let misses = Mutex::new(Misses { until_next_batch: MIN_MISSES, start: None });
        Ok(Self { misses, has_work: Event::new()? })
    }

    pub fn note_miss(&self, path: &Path) {
        let mut misses = self.misses.lock();
        misses.until_next_batch = misses.until_next_batch.saturating_sub(1);
        if misses.until_next_batch == 0 && misses.start.is_none() {
            misses.start = Some(path.to_owned());
            self.has_work.raise();
        }
    }

    /// Calls `visit` for each guess, until the run ends. It enters only what `is_wanted`.
    pub fn serve(
        &self,
        shutdown: &Shutdown,
        is_wanted: &dyn Fn(&Path) -> bool,
        visit: impl Fn(&Path),
    ) {
        let thread = Some(rustix::thread::gettid());
        rustix::process::setpriority_process(thread, LOWEST_PRIORITY).log_error("be nice");
        let mut batch = FIRST_BATCH;
        shutdown.poll_after(&self.has_work, || {
            let passed = self.misses.lock().start.clone()?;
            let files = FilesAfter { is_wanted, open: Vec::new(), passed };
            for path in files.take(batch).take_while(|_| !shutdown.has_begun()) {
                visit(&path);
            }
            batch = MAX_BATCH.min(2 * batch);
            *self.misses.lock() = Misses { until_next_batch: MISSES_BETWEEN_BATCHES, start: None };
            None
        });
    }
}

impl FilesAfter<'_> {
    /// Goes on in the folder above, after the entry that has been passed.
    fn go_up(&mut self) -> Option<()> {
        let folder = self.passed.parent().filter(|folder| (self.is_wanted)(folder))?.to_owned();
        let mut entries = folder.read_dir().ok()?;
        let passed = self.passed.file_name()?;
        entries.find(|entry| entry.as_ref().is_ok_and(|entry| entry.file_name() == passed));
        self.open.push(entries);
        self.passed = folder;
        Some(())
    }
}

impl Iterator for FilesAfter<'_> {
    type Item = PathBuf;

    fn next(&mut self) -> Option<PathBuf> {
        loop {
            if self.open.is_empty() {
                self.go_up()?;
            }
            let Some(Ok(entry)) = self.open.last_mut()?.next() else {
                self.open.pop();
                continue;
            };
            let path = entry.path();
            match entry.file_type() {
                Ok(kind) if kind.is_file() => return Some(path),
                Ok(kind) if kind.is_dir() && (self.is_wanted)(&path) => {
                    self.open.extend(path.read_dir());
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guesses_are_the_rest_of_a_walk_through_what_is_wanted() {
        let top = tempfile::tempdir().unwrap();
        for name in ["a/1", "a/2", "a/b/3", "c/4", "5", "skip/6", "d/e/f/7"] {
            let path = top.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let is_wanted = |path: &Path| path.starts_with(top.path()) && !path.ends_with("skip");
        let walk = walkdir::WalkDir::new(top.path()).into_iter();
        let walk = walk.filter_entry(|entry| is_wanted(entry.path())).flatten();
        let files = walk.filter(|entry| entry.file_type().is_file());
        let files = Vec::from_iter(files.map(walkdir::DirEntry::into_path));
        assert_eq!(files.len(), 6);
        for (index, file) in files.iter().enumerate() {
            let after =
                FilesAfter { is_wanted: &is_wanted, open: Vec::new(), passed: file.clone() };
            assert_eq!(Vec::from_iter(after), files[index + 1..]);
        }
    }
}
