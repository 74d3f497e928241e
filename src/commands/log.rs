//! `reins log`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use reins_model::{Record, RecordKind, Verdict};
use reins_policy::Size;
use reins_store::RecordFilter;

use super::options::{WhichRun, recorded_path};
use crate::output::{Colour, Painter, When, relative, stdout};

#[derive(Args)]
pub struct Log {
    #[command(flatten)]
    which: WhichRun,
    /// Print the stored records, one JSON object a line
    #[arg(long)]
    json: bool,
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
        let mut out = stdout();
        let timeline = Timeline {
            painter: Painter::new(self.color),
            zone: TimeZone::system(),
            base: run.base(),
        };
        let mut reader = run.log()?;
        loop {
            let may_grow = self.follow && run.is_live();
            while let Some((record, line)) = reader.next_record()? {
                if !filter.accepts(&record) {
                    continue;
                }
                if self.json {
                    out.write_all(line)?;
                } else if record.kind() != RecordKind::Checkpoint {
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
        let mut filter = RecordFilter::default();
        filter.verdicts = vec![Verdict::Allow, Verdict::Ask, Verdict::Deny];
        filter.verdicts.retain(is_named);
        filter.actions = self.action.clone();
        filter.only_refusals = self.refused;
        filter.path = self.path.as_deref().map(recorded_path).transpose()?;
        filter.since = self.since;
        filter.until = self.until;
        Ok(filter)
    }
}

struct Timeline<'a> {
    painter: Painter,
    zone: TimeZone,
    base: &'a Path,
}

impl Timeline<'_> {
    fn line(&self, record: &Record<'_>) -> String {
        let paint = |colour, text: &str| self.painter.paint(colour, text);
        let colour = match record.verdict {
            _ if record.is_refusal() => Colour::Red,
            Some(Verdict::Ask) => Colour::Yellow,
            _ => Colour::Green,
        };
        let short = |text: &str| relative(Path::new(text), self.base);
        let target = match (record.kind(), &record.from) {
            (RecordKind::Rename | RecordKind::Link, Some(from)) => {
                format!("{} → {}", short(from), short(&record.target))
            }
            (RecordKind::Exec | RecordKind::Start, _) => record.target.to_string(),
            _ => short(&record.target),
        };
        let time = record.time.to_zoned_datetime(self.zone.clone()).strftime("%T");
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
    let details = [
        record.change.as_ref().map(|change| change.to_string()),
        record.masked.then(|| "masked".to_owned()),
        record.bytes.map(|bytes| Size(bytes).to_string()),
        record.sha256.as_ref().map(|hash| format!("sha256:{hash:.12}")),
        record.throttled_ms.map(|delay| format!("delayed {delay} ms")),
        record.would_throttle.map(|_| "over the limit".to_owned()),
        record.reasons.first().map(|reason| reason.text.clone()),
        record.answer.map(|answer| format!("{} ({answered_by})", answer.as_str())),
        record.count.map(|count| format!("{count} more times")),
        record.error.clone(),
        record.status.map(|status| format!("exit {status}")),
    ];
    Vec::from_iter(details.into_iter().flatten()).join(", ")
}
