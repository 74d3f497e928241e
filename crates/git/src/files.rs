//! Reads git's small files.

use std::fs;
use std::path::Path;

/// Opening a FIFO would block, and a sparse file could fill the memory.
pub fn read_regular(path: &Path) -> Option<Vec<u8>> {
    const MAX_BYTES: u64 = 64 << 20;
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return None;
    }
    fs::read(path).ok()
}
