//! Reads and writes a login's file, which other runs and the agent outside any run share.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use reins_sys::file::{overwrite, read_small};

/// Claude Code's settings grow with every project.
pub const MAX_BYTES: usize = 64 << 20;
/// A refresh takes a second or so. Past this, its run is taken to be stuck.
const LOCK_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_small(path, MAX_BYTES)
}

/// Keeps other runs from refreshing or saving the login in `file` until it is dropped. The lock is
/// on the folder, since agents replace the file.
pub fn lock(file: &Path) -> Option<File> {
    let folder = File::open(file.parent()?).ok()?;
    let started = Instant::now();
    while let Err(std::fs::TryLockError::WouldBlock) = folder.try_lock() {
        if started.elapsed() > LOCK_TIMEOUT {
            return None;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Some(folder)
}

/// Replaces the content in place, so that links and mounts of the file stay. Blank lines cover the
/// old end first, so that the file is valid at every step.
pub fn write(file: &File, content: &[u8]) -> io::Result<()> {
    let mut padded = content.to_vec();
    padded.resize(content.len().max(file.metadata()?.len() as usize), b'\n');
    overwrite(file, &padded)?;
    file.set_len(content.len() as u64)?;
    file.sync_data()
}
