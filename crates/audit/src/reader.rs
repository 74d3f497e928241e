//! Reads a log, which may still be growing.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use reins_model::Record;
use reins_sys::lines::length_of_whole_lines;

use crate::chain::LOG_FILE;
use crate::with_path;

/// A position in a run's log.
pub struct Reader {
    lines: BufReader<File>,
    line: Vec<u8>,
    offset: u64,
    /// Up to here, the lines are known to be whole.
    end: u64,
    skips_damage: bool,
}

impl Reader {
    /// Starts at the first record of the log in `folder`.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let path = folder.join(LOG_FILE);
        Ok(Self {
            lines: BufReader::with_capacity(1 << 16, File::open(&path).map_err(with_path(&path))?),
            line: Vec::new(),
            offset: 0,
            end: 0,
            skips_damage: false,
        })
    }

    /// Passes over the lines that are no records, where it would otherwise fail.
    pub fn skipping_damage(self) -> Self {
        Self { skips_damage: true, ..self }
    }

    /// Where the next record starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Goes to an offset that [`Reader::offset`] gave.
    pub fn seek(&mut self, offset: u64) -> io::Result<()> {
        self.offset = self.lines.seek(SeekFrom::Start(offset))?;
        Ok(())
    }

    /// Skips all but the records in about the last `bytes`.
    pub fn skip_to_last(&mut self, bytes: u64) -> io::Result<()> {
        let start = length_of_whole_lines(self.lines.get_ref())?.saturating_sub(bytes);
        if start > self.offset {
            self.seek(start)?;
            self.next_line()?;
        }
        Ok(())
    }

    /// Some of the records that end at `offset`, oldest first, and where the first of them starts.
    pub fn block_before(&mut self, offset: u64) -> io::Result<(u64, Vec<Record<'static>>)> {
        let end = offset.min(length_of_whole_lines(self.lines.get_ref())?);
        let mut size = 32 << 10;
        loop {
            self.seek(end.saturating_sub(size))?;
            if self.offset > 0 {
                self.next_line()?;
            }
            let start = self.offset;
            let mut records = Vec::new();
            while self.offset < end
                && let Some((record, _)) = self.next_record()?
            {
                // Passing over a damaged line may have led beyond the end.
                if self.offset <= end {
                    records.push(record);
                }
            }
            if !records.is_empty() || size >= end {
                return Ok((start, records));
            }
            size *= 4;
        }
    }

    /// The next whole line as it is stored. After `None`, a later call may give more.
    pub fn next_line(&mut self) -> io::Result<Option<&[u8]>> {
        if self.offset >= self.end {
            self.end = length_of_whole_lines(self.lines.get_ref())?;
            // What was read ahead may have been written since.
            self.seek(self.offset)?;
            if self.offset >= self.end {
                return Ok(None);
            }
        }
        self.line.clear();
        let length = self.lines.read_until(b'\n', &mut self.line)?;
        if self.line.ends_with(b"\n") {
            self.offset += length as u64;
            return Ok(Some(&self.line));
        }
        self.seek(self.offset).map(|()| None)
    }

    /// The next record, and its line.
    pub fn next_record(&mut self) -> io::Result<Option<(Record<'static>, &[u8])>> {
        self.next_record_where(&|_| true)
    }

    /// The same, of the lines that `is_wanted` accepts. The others are not parsed.
    pub fn next_record_where(
        &mut self,
        is_wanted: &dyn Fn(&[u8]) -> bool,
    ) -> io::Result<Option<(Record<'static>, &[u8])>> {
        loop {
            let offset = self.offset;
            let Some(line) = self.next_line()? else { return Ok(None) };
            if !is_wanted(line) {
                continue;
            }
            match serde_json::from_slice(line) {
                Ok(record) => return Ok(Some((record, &self.line))),
                Err(_) if self.skips_damage => {}
                Err(cause) => {
                    return Err(io::Error::other(format!(
                        "the log is damaged at byte {offset} ({cause}); see `reins verify`"
                    )));
                }
            }
        }
    }
}
