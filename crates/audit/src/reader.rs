//! Reads a log, which may still be growing.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};

use crate::chain::LOG_FILE;
use crate::{Record, Run, about};

/// A position in a run's log.
pub struct Reader {
    lines: BufReader<File>,
    line: Vec<u8>,
    offset: u64,
    skips_damage: bool,
}

impl Reader {
    /// Starts at the first record.
    pub fn open(run: &Run) -> io::Result<Self> {
        let path = run.folder.join(LOG_FILE);
        Ok(Self {
            lines: BufReader::with_capacity(1 << 16, File::open(&path).map_err(about(&path))?),
            line: Vec::new(),
            offset: 0,
            skips_damage: false,
        })
    }

    /// Passes over the lines that are no records, where it would otherwise fail.
    #[doc(hidden)]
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
        let start = self.lines.get_ref().metadata()?.len().saturating_sub(bytes);
        if start > self.offset {
            self.seek(start)?;
            self.next_line()?;
        }
        Ok(())
    }

    /// Some of the records that end at `offset`, oldest first, and where the first of them starts.
    pub fn block_before(&mut self, offset: u64) -> io::Result<(u64, Vec<Record<'static>>)> {
        let end = offset.min(self.lines.get_ref().metadata()?.len());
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
        loop {
            let offset = self.offset;
            let Some(line) = self.next_line()? else { return Ok(None) };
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
