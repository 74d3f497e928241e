//! The mounts that this process sees.

use std::io;

use procfs::{FromBufRead as _, MountEntry};

pub fn read() -> io::Result<Vec<MountEntry>> {
    // procfs alone would reject the whole table for one path that is not UTF-8.
    let table = std::fs::read("/proc/self/mounts")?;
    Vec::from_buf_read(String::from_utf8_lossy(&table).as_bytes()).map_err(io::Error::other)
}
