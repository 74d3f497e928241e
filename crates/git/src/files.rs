//! Reads git's small files.

use std::path::Path;

/// The most that is read of an index, a reflog or `packed-refs`.
pub const MAX_FILE_SIZE: u64 = 256 << 20;

pub fn read_regular(path: &Path) -> Option<Vec<u8>> {
    reins_sys::file::read_small(path, MAX_FILE_SIZE as usize).ok()
}
