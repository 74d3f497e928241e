//! What the list says about a run: its first prompt, and what it is doing now.

use std::io;

use reins_audit::{Reader, Record, RecordKind, Run, text};
use reins_sys::LogError;

/// How far into an ended run's log its first prompt is looked for.
const OPENING_BYTES: u64 = 256 << 10;
/// How much of a live run's log is read at a time.
const STEP_BYTES: u64 = 4 << 20;
const MAX_TEXT_BYTES: usize = 200;
/// Only lines that hold one of these are worth parsing.
const MARKERS: [&str; 2] = [r#""action":"prompt""#, r#""change":"command""#];

#[derive(Clone, Default)]
pub struct Headline {
    offset: u64,
    first_prompt: Option<String>,
    pub latest: Option<String>,
}

impl Headline {
    pub fn first_prompt(&mut self, run: &Run) -> Option<String> {
        if self.offset == 0 {
            self.read(run, OPENING_BYTES).log_error("read a run's first prompt");
        }
        self.first_prompt.clone()
    }

    /// Reads what a live run has logged since the last call.
    pub fn follow(&mut self, run: &Run) {
        self.read(run, STEP_BYTES).log_error("follow a run's log");
    }

    fn read(&mut self, run: &Run, max_bytes: u64) -> io::Result<()> {
        let mut reader = Reader::open(run)?;
        reader.seek(self.offset)?;
        while reader.offset() < self.offset + max_bytes
            && let Some(line) = reader.next_line()?
        {
            let line = String::from_utf8_lossy(line);
            if MARKERS.iter().any(|marker| line.contains(marker))
                && let Ok(record) = serde_json::from_str(&line)
            {
                self.add(&record);
            }
        }
        self.offset = reader.offset();
        Ok(())
    }

    fn add(&mut self, record: &Record<'_>) {
        if let Some(command) = record.command() {
            self.latest = Some(format!("$ {}", text::shortened(command, MAX_TEXT_BYTES)));
        } else if record.kind() == RecordKind::Prompt && !record.target.is_empty() {
            self.first_prompt.get_or_insert_with(|| record.target.to_string());
            self.latest = Some(record.target.to_string());
        }
    }
}
