//! `reins log`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use jiff::{Span, Timestamp, ZonedDateTime};
use reins_model::{Record, RecordKind, Verdict};
use reins_policy::Size;
use reins_store::{Event, FileGroup, FileGroups, RecordFilter, RunDir};

use super::options::{WhichRun, recorded_path};
use crate::output::{Colour, Painter, When, counted, local_time, stdout, write_json};

#[derive(Args)]
pub struct Log {
    #[command(flatten)]
    which: WhichRun,
    /// Print the stored records, one JSON object a line
    #[arg(long)]
    json: bool,
    /// Also show what a filter would find: every program, git's own files, hashes and look-ups
    #[arg(long, short)]
    all: bool,
    /// Keep printing until the run ends
    #[arg(long, short)]
    follow: bool,
    /// Only these verdicts
    #[arg(long, value_delimiter = ',', value_parser = ["allow", "ask", "deny"])]
    verdict: Vec<String>,
    /// Only what was stopped, by a denial or an answer
    #[arg(long)]
    refused: bool,
    /// Only these actions, such as write or exec
    #[arg(long, value_delimiter = ',')]
    action: Vec<String>,
    /// Only what is at or under this path
    #[arg(long)]
    path: Option<PathBuf>,
    /// Only from this time on: `14:30`, `2026-05-15 14:30`, or `10m` for ten minutes ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: When,
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let now = ZonedDateTime::now();
    let local = || {
        text.parse::<jiff::civil::DateTime>()
            .or_else(|_| text.parse().map(|time| now.date().to_datetime(time)))
            .ok()?
            .to_zoned_datetime(now.time_zone().clone())
            .ok()
    };
    let ago = || now.checked_sub(text.parse::<Span>().ok()?.abs()).ok();
    text.parse()
        .ok()
        .or_else(|| ago().or_else(local).map(|time| time.timestamp()))
        .ok_or("expected a time, a date or a span such as 10m")
}

impl Log {
    pub fn run(self) -> Result<()> {
        let filter = self.filter()?;
        let run = self.which.find()?;
        for action in &filter.actions {
            check_action(action, &run)?;
        }
        let mut out = stdout();
        let timeline = Timeline { painter: Painter::new(self.color), run: &run };
        let is_filtered = !self.action.is_empty() || !self.verdict.is_empty() || self.refused;
        let shows_all = self.all || is_filtered || self.path.is_some();
        let mut groups = FileGroups::new(&run);
        let mut last_line = None;
        let mut reader = run.log()?;
        loop {
            let may_grow = self.follow && run.is_live();
            while let Some((record, line)) = reader.next_record()? {
                if !filter.accepts(&record) {
                    continue;
                }
                if self.json {
                    write_json(&mut out, String::from_utf8_lossy(line.trim_ascii_end()))?;
                    continue;
                }
                // A prompt is logged at Enter and again by the agent, and a file at each open.
                let is_listed = if shows_all {
                    record.kind() != RecordKind::Checkpoint
                } else if is_notable(&record, &mut groups) {
                    let line = (record.kind(), record.target.to_string(), record.verdict);
                    let is_repeat = last_line.replace(line.clone()) == Some(line);
                    !is_repeat || record.command().is_some() || record.is_refusal()
                } else {
                    false
                };
                if is_listed {
                    writeln!(out, "{}", timeline.line(&record))?;
                }
            }
            out.flush()?;
            if !may_grow {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn filter(&self) -> Result<RecordFilter> {
        let is_named = |verdict: &Verdict| self.verdict.iter().any(|name| name == verdict.as_str());
        Ok(RecordFilter {
            verdicts: [Verdict::Allow, Verdict::Ask, Verdict::Deny]
                .into_iter()
                .filter(is_named)
                .collect(),
            actions: self.action.iter().map(|name| name.trim().to_lowercase()).collect(),
            only_refusals: self.refused,
            path: self.path.as_deref().map(recorded_path).transpose()?,
            since: self.since,
            until: self.until,
            ..RecordFilter::default()
        })
    }
}

/// A system call that is always refused has an action of its own, so the log is searched too.
fn check_action(action: &str, run: &RunDir) -> Result<()> {
    if RecordKind::of_action(action) != RecordKind::Other {
        return Ok(());
    }
    let mut log = run.log()?.skipping_damage();
    while let Some((record, _)) = log.next_record()? {
        if record.action == action {
            return Ok(());
        }
    }
    bail!(
        "no record has the action `{action}`; try {}",
        Vec::from_iter(RecordKind::names()).join(", ")
    )
}

/// Whether a person who asks what a run did wants to hear of this record.
fn is_notable(record: &Record<'_>, groups: &mut FileGroups<'_>) -> bool {
    let was_a_question = record.answer.is_some() || record.masked;
    match Event::of(record) {
        _ if was_a_question => true,
        Some(Event::Change) if record.change.as_deref() == Some("mkdir") => false,
        Some(Event::Change) => groups.of_path(Path::new(&*record.target)) == FileGroup::Source,
        Some(Event::Connection) => !record.target.starts_with("unix:"),
        Some(Event::Exit(status)) => status != 0,
        Some(_) => true,
        None => matches!(record.kind(), RecordKind::End | RecordKind::Commit | RecordKind::Policy),
    }
}

struct Timeline<'a> {
    painter: Painter,
    run: &'a RunDir,
}

impl Timeline<'_> {
    fn line(&self, record: &Record<'_>) -> String {
        let paint = |colour, text: &str| self.painter.paint(colour, text);
        let colour = match record.verdict {
            _ if record.is_refusal() => Colour::Red,
            Some(Verdict::Ask) => Colour::Yellow,
            _ => Colour::Green,
        };
        let short = |text: &str| self.run.name_of(Path::new(text));
        let target = match (record.kind(), &record.from) {
            (RecordKind::Rename | RecordKind::Link, Some(from)) => {
                format!("{} → {}", short(from), short(&record.target))
            }
            (RecordKind::Exec, _) => record.command().unwrap_or(&record.target).to_owned(),
            (RecordKind::Start, _) => record.target.to_string(),
            _ => short(&record.target),
        };
        let time = local_time(record.time, "%T");
        let program = record.program.rsplit('/').next().unwrap_or_default();
        let line = format!(
            "{} {} {} {} {}  {}",
            paint(Colour::Dim, &format!("{:>5} {time}", record.seq)),
            paint(colour, &format!("{:<5}", record.verdict.map_or("", Verdict::as_str))),
            paint(Colour::Dim, &format!("{program:<10.10}")),
            paint(Colour::Bold, &format!("{:<7}", record.action)),
            paint(Colour::Plain, &target),
            paint(Colour::Dim, &details_of(record)),
        );
        line.trim_end().to_owned()
    }
}

fn details_of(record: &Record<'_>) -> String {
    let answered_by = record.answered_by.as_deref().unwrap_or_default();
    // The target of a container's record starts with its change.
    let change = record.change.as_ref().filter(|_| record.action != "container");
    let details = [
        change.map(|change| change.to_string()),
        record.arguments.clone(),
        record.acting_for().map(|by| format!("by {by}")),
        record.masked.then(|| "masked".to_owned()),
        record.bytes.map(|bytes| Size(bytes).to_string()),
        record.sha256.as_ref().map(|hash| format!("sha256:{hash:.12}")),
        record.throttled_ms.map(|delay| format!("delayed {delay} ms")),
        record.would_throttle.map(|_| "over the limit".to_owned()),
        record.reasons.first().map(|reason| reason.text.clone()),
        record.answer.map(|answer| format!("{} ({answered_by})", answer.as_str())),
        record.count.map(|count| counted(count as usize, "more time")),
        record.error.clone(),
        record.status.map(|status| format!("exit {status}")),
    ];
    Vec::from_iter(details.into_iter().flatten()).join(", ")
}
