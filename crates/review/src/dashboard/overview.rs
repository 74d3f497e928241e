//! A run's totals, built up a slice of its log at a time, in bounded memory.

use std::collections::BTreeMap;
use std::io;
use std::time::Instant;

use jiff::Timestamp;
use reins_audit::{Reader, Record, Run, text};
use reins_policy::Verdict;
use serde::Serialize;

use super::api::BUDGET;

const MOST_BARS: usize = 90;
const MOST_LISTED: usize = 2000;

/// How many were allowed, approved and refused.
type Counts = [u64; 3];

#[derive(Default, Serialize)]
pub struct Overview {
    #[serde(skip)]
    offset: u64,
    is_complete: bool,
    records: u64,
    totals: Counts,
    started: Option<Timestamp>,
    /// Doubles whenever the run outgrows the chart.
    bar_milliseconds: u64,
    bars: Vec<Counts>,
    hosts: BTreeMap<String, Counts>,
    processes: Vec<Process>,
}

#[derive(Serialize)]
struct Process {
    pid: i32,
    parent: Option<i32>,
    command: String,
    is_refused: bool,
}

impl Overview {
    pub fn catch_up(&mut self, run: &Run) -> io::Result<()> {
        let (mut reader, started) = (Reader::open(run)?, Instant::now());
        reader.seek(self.offset)?;
        self.is_complete = loop {
            let Some((record, _)) = reader.next_record()? else { break true };
            self.add(&record);
            self.offset = reader.offset();
            if started.elapsed() > BUDGET {
                break false;
            }
        };
        Ok(())
    }

    fn add(&mut self, record: &Record<'_>) {
        self.records += 1;
        let since_start =
            record.time.duration_since(*self.started.get_or_insert(record.time)).as_millis().max(0)
                as u64;
        let (kind, count) = match record.verdict {
            None => return,
            Some(_) if record.is_refusal() => (2, record.count.unwrap_or(1)),
            Some(verdict) => (usize::from(verdict == Verdict::Ask), 1),
        };
        self.bar_milliseconds = self.bar_milliseconds.max(125);
        while since_start / self.bar_milliseconds >= MOST_BARS as u64 {
            self.bars = self
                .bars
                .chunks(2)
                .map(|pair| [0, 1, 2].map(|kind| pair.iter().map(|bar| bar[kind]).sum()))
                .collect();
            self.bar_milliseconds *= 2;
        }
        let bar = (since_start / self.bar_milliseconds) as usize;
        self.bars.resize(self.bars.len().max(bar + 1), [0; 3]);
        self.bars[bar][kind] += count;
        self.totals[kind] += count;
        match &*record.action {
            "connect" if self.hosts.len() < MOST_LISTED => {
                self.hosts.entry(record.target.to_string()).or_default()[kind] += count
            }
            "exec" if self.processes.len() < MOST_LISTED => {
                let command = text::shortened(&record.target, 200).into_owned();
                self.processes.push(Process {
                    pid: record.pid,
                    parent: record.parent,
                    command,
                    is_refused: record.is_refusal(),
                });
            }
            _ => {}
        }
    }
}
