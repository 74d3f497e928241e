//! Files whose paths are longer than `PATH_MAX`.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::fstat;

use crate::pinned::PATH_MAX;

/// The paths of open files that lie too deep for the kernel to name.
#[derive(Default)]
pub struct DeepFiles(parking_lot::Mutex<std::collections::VecDeque<((u64, u64), PathBuf)>>);

impl DeepFiles {
    const MAX_ENTRIES: usize = 256;

    pub fn note(&self, file: impl AsFd, path: &Path) {
        if path.as_os_str().len() >= PATH_MAX - 1
            && let Ok(stat) = fstat(file)
        {
            let mut known = self.0.lock();
            known.truncate(Self::MAX_ENTRIES);
            known.push_front(((stat.st_dev, stat.st_ino), path.to_owned()));
        }
    }

    pub fn path_of(&self, file: impl AsFd) -> Option<PathBuf> {
        let stat = fstat(file).ok()?;
        self.0
            .lock()
            .iter()
            .find(|(id, _)| *id == (stat.st_dev, stat.st_ino))
            .map(|(_, path)| path.clone())
    }
}
