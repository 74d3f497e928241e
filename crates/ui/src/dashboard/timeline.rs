//! A run's records, newest first. No request reads a whole log at once, however long the run.

use std::time::Instant;

use reins_model::{Answer, Record, RecordKind, Verdict};
use reins_store::{RecordFilter, RunDir};
use serde::Serialize;

use super::overview::{Overview, READ_BUDGET};
use super::processes::Process;
use super::reply::{Failure, Result};
use super::request::Query;

const RECORDS_PER_PAGE: usize = 200;
const MAX_ANCESTORS: usize = 8;

#[derive(Serialize)]
pub struct Timeline<'a> {
    records: Vec<Row<'a>>,
    /// The `before` of the request that goes on from here, or 0 at the end.
    before: u64,
    /// The highest record that was looked at.
    newest: u64,
    /// The process that the query names.
    process: Option<&'a Process>,
    generation: u64,
    /// Whether the log has been read far enough to say which process made each record.
    is_complete: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    record: Record<'static>,
    is_refused: bool,
    /// The program that made it, then those that led to that.
    ancestry: Vec<&'a Process>,
}

struct Selection<'a> {
    filter: RecordFilter,
    /// What came of an action, where its verdict alone does not say.
    has_outcome: fn(&Record<'_>) -> bool,
    /// A whole target, where the filter's text may be part of one.
    target: Option<String>,
    first: u64,
    last: u64,
    process: Option<u64>,
    overview: &'a Overview,
}

pub fn read<'a>(run: &RunDir, overview: &'a Overview, query: &Query) -> Result<Timeline<'a>> {
    let selection = Selection::new(query, overview)?;
    let mut timeline = Timeline {
        records: Vec::new(),
        before: query.value("before")?.unwrap_or(u64::MAX),
        newest: 0,
        process: selection.process.and_then(|seq| overview.processes.find(seq)),
        generation: overview.totals.generation,
        is_complete: overview.totals.is_complete,
    };
    let mut reader = run.log()?.skipping_damage();
    let started = Instant::now();
    loop {
        let (start, records) = reader.block_before(timeline.before)?;
        let has_passed_first = records.first().is_some_and(|record| record.seq <= selection.first);
        timeline.before = if has_passed_first { 0 } else { start };
        for record in records.into_iter().rev() {
            timeline.newest = timeline.newest.max(record.seq);
            if selection.accepts(&record) {
                let ancestry = overview.processes.ancestry(&record).take(MAX_ANCESTORS).collect();
                timeline.records.push(Row { is_refused: record.is_refusal(), ancestry, record });
            }
        }
        let is_full = timeline.records.len() >= RECORDS_PER_PAGE;
        if timeline.before == 0 || is_full || started.elapsed() > READ_BUDGET {
            return Ok(timeline);
        }
    }
}

impl<'a> Selection<'a> {
    fn new(query: &Query, overview: &'a Overview) -> Result<Self> {
        let mut filter = RecordFilter {
            text: query.text("text").to_owned(),
            actions: Vec::from_iter(query.value("action")?),
            host: query.value("host")?,
            ..RecordFilter::default()
        };
        let mut has_outcome: fn(&Record<'_>) -> bool = |_| true;
        match query.text("verdict") {
            "" => {}
            "allow" => filter.verdicts.push(Verdict::Allow),
            "ask" => filter.verdicts.push(Verdict::Ask),
            "approved" => has_outcome = is_approval,
            "deny" => has_outcome = is_denial,
            "refused" => filter.only_refusals = true,
            other => {
                let message = format!("`{other}` is not allow, ask, approved, deny or refused");
                return Err(Failure::bad_request(message));
            }
        }
        let process = query.value("process")?;
        Ok(Self {
            filter,
            has_outcome,
            target: query.value("target")?,
            first: query.value("first")?.max(process).unwrap_or(0),
            last: query.value("last")?.unwrap_or(u64::MAX),
            process,
            overview,
        })
    }

    fn accepts(&self, record: &Record<'_>) -> bool {
        let is_under =
            |seq| self.overview.processes.ancestry(record).any(|process| process.seq == seq);
        record.kind() != RecordKind::Checkpoint
            && (self.first..=self.last).contains(&record.seq)
            && (self.has_outcome)(record)
            && self.target.as_ref().is_none_or(|target| *target == record.target)
            && self.filter.accepts(record)
            && self.process.is_none_or(is_under)
    }
}

fn is_approval(record: &Record<'_>) -> bool {
    record.verdict == Some(Verdict::Ask) && !record.is_refusal()
}

/// A denial by a person has the verdict `ask`, but is what people look for under "deny".
fn is_denial(record: &Record<'_>) -> bool {
    record.verdict == Some(Verdict::Deny) || record.answer == Some(Answer::Denied)
}
