//! Finds the file that a version of the run's is a copy of. The run changes nothing by reading, so
//! otherwise undo could not know that the copy is all that is left once someone removes the original.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::own_files::MAX_REMEMBERED;
use crate::journal::Digest;

/// Of the files of one size, this many of the latest are compared.
const MAX_OF_ONE_SIZE: usize = 8;

/// The files that the run has read, by their size, the latest last.
#[derive(Default)]
pub struct ReadFiles(HashMap<u64, Vec<PathBuf>>);

impl ReadFiles {
    pub fn add(&mut self, path: &Path, size: u64) {
        if self.0.len() >= MAX_REMEMBERED {
            self.0.clear();
        }
        let paths = self.0.entry(size).or_default();
        paths.retain(|known| known.as_os_str() != path.as_os_str());
        if paths.len() >= MAX_OF_ONE_SIZE {
            paths.remove(0);
        }
        paths.push(path.to_owned());
    }

    /// Those that `copy` may have been made from, the likeliest first.
    pub fn candidates(&self, copy: &Path, size: u64) -> Vec<PathBuf> {
        let paths = self.0.get(&size).into_iter().flatten().rev();
        let mut paths = Vec::from_iter(paths.filter(|path| *path != copy).cloned());
        paths.sort_by_key(|path| path.file_name() != copy.file_name());
        paths
    }
}

pub fn has_content(path: &Path, digest: Digest) -> bool {
    let found = reins_sys::file::open_regular(path).and_then(|file| Digest::of_file(&file));
    found.is_ok_and(|found| found == digest)
}
