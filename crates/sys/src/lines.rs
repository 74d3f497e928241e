//! Appends lines to a file so that they survive a kill, and in a burst with no system call.
//!
//! During a burst the file ends in zeros, which are room for more lines in a shared mapping. A line's
//! end is written last, so readers go by [`length_of_whole_lines`].

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use memmap2::{Advice, MmapMut, MmapOptions};
use rustix::fs::FallocateFlags;

use crate::LogError;

/// After this many appends with no [`LineFile::end_burst`], a mapping is cheaper than `write`.
const MIN_APPENDS_IN_BURST: u32 = 64;
const MAPPED_BYTES: usize = 256 << 10;

/// A file of lines, open for reading and appending.
pub struct LineFile {
    file: Arc<File>,
    appends: u32,
    tail: Option<MappedTail>,
}

/// The zeros at the end of a file.
struct MappedTail {
    room: MmapMut,
    /// Where it starts in the file.
    offset: u64,
    used: usize,
}

impl LineFile {
    /// `file` must have `O_RDWR` and `O_APPEND`.
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(file), appends: 0, tail: None }
    }

    /// The file itself.
    pub fn file(&self) -> &Arc<File> {
        &self.file
    }

    /// Whether there have been enough appends for a burst.
    pub fn is_busy(&self) -> bool {
        self.appends >= MIN_APPENDS_IN_BURST
    }

    /// Adds whole lines with one `write`, which the kernel does not mix with another process's.
    /// If there is no room for all, it adds none.
    pub fn append_shared(&mut self, lines: &[u8]) -> io::Result<()> {
        self.unmap()?;
        self.appends = self.appends.saturating_add(1);
        let written = (&*self.file).write(lines)?;
        if written < lines.len() {
            self.file.set_len(self.file.metadata()?.len().saturating_sub(written as u64))?;
            return Err(rustix::io::Errno::NOSPC.into());
        }
        Ok(())
    }

    /// The same, where no other process writes to the file until [`LineFile::end_burst`].
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        if self.is_busy() && !self.tail.as_ref().is_some_and(|tail| tail.has_room_for(lines)) {
            self.map_more_room()?;
        }
        match &mut self.tail {
            Some(tail) if tail.has_room_for(lines) => {
                tail.append(lines);
                Ok(())
            }
            _ => self.append_shared(lines),
        }
    }

    /// Cuts off the zeros, so that the file ends with its last line.
    pub fn end_burst(&mut self) -> io::Result<()> {
        self.appends = 0;
        self.unmap()
    }

    /// A disk that is nearly full, or a filesystem with no `fallocate`, ends the burst instead.
    fn map_more_room(&mut self) -> io::Result<()> {
        let offset = match self.tail.take() {
            Some(tail) => tail.end_of_lines(),
            None => self.file.metadata()?.len(),
        };
        self.tail = MappedTail::new(&self.file, offset).log_error("map the end of a file");
        if self.tail.is_none() {
            self.appends = 0;
            self.file.set_len(offset)?;
        }
        Ok(())
    }

    fn unmap(&mut self) -> io::Result<()> {
        if let Some(tail) = &self.tail {
            self.file.set_len(tail.end_of_lines())?;
            self.tail = None;
        }
        Ok(())
    }
}

impl Drop for LineFile {
    fn drop(&mut self) {
        self.unmap().log_error("cut the zeros off a file");
    }
}

impl MappedTail {
    fn new(file: &File, offset: u64) -> io::Result<Self> {
        // With its blocks allocated, a full disk cannot fail a write to the mapping.
        rustix::fs::fallocate(file, FallocateFlags::empty(), offset, MAPPED_BYTES as u64)?;
        // SAFETY: the mapping is only written to, and its owner is the file's only writer. If
        // someone shortens the file regardless, SIGBUS ends the supervisor, and with it the run.
        let room = unsafe { MmapOptions::new().offset(offset).len(MAPPED_BYTES).map_mut(file)? };
        // One call costs less than a fault for each page.
        room.advise(Advice::PopulateWrite).log_error("prepare a mapping");
        Ok(Self { room, offset, used: 0 })
    }

    fn end_of_lines(&self) -> u64 {
        self.offset + self.used as u64
    }

    fn has_room_for(&self, lines: &[u8]) -> bool {
        self.used + lines.len() <= MAPPED_BYTES
    }

    fn append(&mut self, lines: &[u8]) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', lines) {
            let text = &lines[start..end];
            self.room[self.used..][..text.len()].copy_from_slice(text);
            fence(Ordering::SeqCst);
            self.room[self.used + text.len()] = b'\n';
            self.used += text.len() + 1;
            start = end + 1;
        }
    }
}

/// Where the last whole line ends. What follows is being written, or was cut short by a kill.
pub fn length_of_whole_lines(file: &File) -> io::Result<u64> {
    let mut end = file.metadata()?.len();
    let mut buffer = [0; 16 << 10];
    while end > 0 {
        let start = end.saturating_sub(buffer.len() as u64);
        let length = file.read_at(&mut buffer[..(end - start) as usize], start)?;
        if let Some(last) = memchr::memrchr(b'\n', &buffer[..length]) {
            return Ok(start + last as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_any_size_are_whole_during_a_burst_and_after_it() -> io::Result<()> {
        let file = rustix::fs::memfd_create("lines", rustix::fs::MemfdFlags::CLOEXEC)?;
        rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::APPEND)?;
        let mut lines = LineFile::new(file.into());
        let mut expected = Vec::new();
        for size in (0..2000).chain([2 * MAPPED_BYTES]).chain(0..10) {
            let line = "x".repeat(size) + "\nsecond\n";
            lines.append(line.as_bytes())?;
            expected.extend(line.bytes());
        }
        assert!(lines.file().metadata()?.len() > expected.len() as u64);
        assert_eq!(length_of_whole_lines(lines.file())?, expected.len() as u64);
        lines.end_burst()?;
        assert!(std::fs::read(crate::file::fd_path(lines.file()))? == expected);
        Ok(())
    }
}
