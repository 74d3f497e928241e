//! Measures and copies files without filling in their holes.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;

use rustix::fs::SeekFrom;

use crate::journal::next_data;

/// A copy never takes the last of a disk.
pub const SPARE_ROOM: u64 = 64 << 20;

/// The space that a file takes. The holes of a sparse file take none.
pub fn allocated_size(metadata: &std::fs::Metadata) -> u64 {
    metadata.len().min(metadata.blocks() * 512)
}

pub fn free_space(on: &File) -> io::Result<u64> {
    let filesystem = rustix::fs::fstatvfs(on)?;
    Ok(filesystem.f_bavail.saturating_mul(filesystem.f_frsize))
}

/// Copies into an empty file: by a reflink where the filesystem can, and else around the holes.
pub fn copy_file(mut from: &File, mut to: &File) -> io::Result<()> {
    if rustix::fs::ioctl_ficlone(to, from).is_ok() {
        return Ok(());
    }
    let length = from.metadata()?.len();
    let mut offset = 0;
    while let Some(start) = next_data(from, offset).filter(|start| *start < length) {
        let end = rustix::fs::seek(from, SeekFrom::Hole(start)).unwrap_or(length);
        offset = end.clamp(start + 1, length);
        from.seek(io::SeekFrom::Start(start))?;
        to.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut from.take(offset - start), &mut to)?;
    }
    to.set_len(length)
}
