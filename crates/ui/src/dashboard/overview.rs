//! A run's totals, hosts and processes, built up a slice of its log at a time, in bounded memory.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use reins_model::{Record, RecordKind, Verdict};
use reins_store::{Host, Hosts, RunDir, Stamp};
use serde::Serialize;

use super::processes::Processes;
use super::reply::Result;
use super::request::{Page, Query};

/// How long one request may spend reading a log.
pub const READ_BUDGET: Duration = Duration::from_millis(150);
const MAX_CACHED: usize = 8;
const MAX_BARS: u64 = 90;
const MIN_BAR_MILLISECONDS: u64 = 125;
const HOSTS_PER_PAGE: usize = 100;

/// The overviews of the runs that were asked about last, the latest first.
#[derive(Default)]
pub struct Overviews(Mutex<VecDeque<(String, Arc<Mutex<Overview>>)>>);

impl Overviews {
    /// Reads more of the run's log, and calls `view` with what is known then.
    pub fn with<T>(&self, run: &RunDir, view: impl FnOnce(&Overview) -> Result<T>) -> Result<T> {
        let overview = self.find(run.id());
        let mut overview = overview.lock();
        overview.catch_up(run)?;
        view(&overview)
    }

    fn find(&self, id: &str) -> Arc<Mutex<Overview>> {
        let mut cached = self.0.lock();
        let position = cached.iter().position(|(known, _)| known == id);
        let (_, overview) = position.and_then(|index| cached.remove(index)).unwrap_or_default();
        cached.push_front((id.to_owned(), overview.clone()));
        cached.truncate(MAX_CACHED);
        overview
    }
}

#[derive(Default)]
pub struct Overview {
    pub totals: Totals,
    hosts: Hosts,
    pub processes: Processes,
    /// The last line that was read, and where it ends.
    last_line: Vec<u8>,
    offset: u64,
    /// The log's stamp, if it was read to its end after the run's.
    final_stamp: Option<Stamp>,
}

#[derive(Default, Serialize)]
pub struct Totals {
    /// Whether the log has been read to its end.
    pub is_complete: bool,
    /// Changes when the log turns out to have been altered, so that what was read of it is void.
    pub generation: u64,
    records: u64,
    /// How many lines are no records.
    unreadable: u64,
    totals: Counts,
    started: Option<Timestamp>,
    /// Doubles whenever the run outgrows the chart.
    bar_milliseconds: u64,
    bars: Vec<Counts>,
}

/// How many actions were allowed, approved and refused. It is sent as an array of the three.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(into = "[u64; 3]")]
struct Counts {
    allowed: u64,
    approved: u64,
    refused: u64,
}

#[derive(Serialize)]
pub struct HostRow<'a> {
    host: &'a str,
    #[serde(flatten)]
    counts: &'a Host,
}

impl Overview {
    pub fn hosts(&self, query: &Query) -> Result<Page<HostRow<'_>>> {
        let matches = query.search();
        let hosts = self.hosts.iter().filter(|(name, _)| matches(name));
        let rows = hosts.map(|(host, counts)| HostRow { host, counts });
        Page::of(rows.collect(), HOSTS_PER_PAGE, query)
    }

    fn catch_up(&mut self, run: &RunDir) -> io::Result<()> {
        let started = Instant::now();
        let has_ended = !run.is_live();
        let stamp = run.log_stamp();
        let mut reader = run.log()?;
        reader.seek(self.offset - self.last_line.len() as u64)?;
        let has_same_last_line =
            self.last_line.is_empty() || reader.next_line()? == Some(&self.last_line);
        if !has_same_last_line || self.final_stamp.is_some_and(|old| old != stamp) {
            let generation = self.totals.generation + 1;
            *self = Self::default();
            self.totals.generation = generation;
            reader.seek(0)?;
        }

        self.totals.is_complete = false;
        while started.elapsed() < READ_BUDGET {
            let Some(line) = reader.next_line()? else {
                self.totals.is_complete = true;
                self.final_stamp = has_ended.then_some(stamp);
                break;
            };
            match serde_json::from_slice(line) {
                Ok(record) => self.add(&record),
                Err(_) => self.totals.unreadable += 1,
            }
            line.clone_into(&mut self.last_line);
            self.offset = reader.offset();
        }
        Ok(())
    }

    fn add(&mut self, record: &Record<'_>) {
        self.totals.add(record);
        self.hosts.add(record);
        if record.kind() == RecordKind::Exec {
            self.processes.add(record);
        }
    }
}

impl Totals {
    fn add(&mut self, record: &Record<'_>) {
        self.records += 1;
        let started = *self.started.get_or_insert(record.time);
        if record.verdict.is_none() {
            return;
        }
        let milliseconds = record.time.duration_since(started).as_millis().max(0) as u64;
        self.bar_milliseconds = self.bar_milliseconds.max(MIN_BAR_MILLISECONDS);
        while milliseconds / self.bar_milliseconds >= MAX_BARS {
            self.bars = self.bars.chunks(2).map(Counts::sum).collect();
            self.bar_milliseconds *= 2;
        }
        let bar = (milliseconds / self.bar_milliseconds) as usize;
        if bar >= self.bars.len() {
            self.bars.resize(bar + 1, Counts::default());
        }
        self.bars[bar].add(Counts::of(record));
        self.totals.add(Counts::of(record));
    }
}

impl Counts {
    fn of(record: &Record<'_>) -> Self {
        let mut counts = Self::default();
        match record.verdict {
            _ if record.is_refusal() => counts.refused = record.count.unwrap_or(1),
            Some(Verdict::Ask) => counts.approved = 1,
            Some(_) => counts.allowed = 1,
            None => {}
        }
        counts
    }

    fn sum(parts: &[Self]) -> Self {
        let mut sum = Self::default();
        for part in parts {
            sum.add(*part);
        }
        sum
    }

    fn add(&mut self, other: Self) {
        self.allowed += other.allowed;
        self.approved += other.approved;
        self.refused = self.refused.saturating_add(other.refused);
    }
}

impl From<Counts> for [u64; 3] {
    fn from(counts: Counts) -> Self {
        [counts.allowed, counts.approved, counts.refused]
    }
}
