//! `reins runs` and `reins verify`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use jiff::tz::TimeZone;
use reins_audit::{PublicKey, RunState, text};

use super::options::{WhichRun, runs, store};
use crate::output::{Colour, Painter, When, counted, stdout};

#[derive(Args)]
pub struct Runs {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Runs {
    pub fn run(self) -> Result<()> {
        let (mut out, painter, zone) = (stdout(), Painter::new(When::Auto), TimeZone::system());
        for run in runs()?.all() {
            if self.json {
                writeln!(out, "{}", run.to_json())?;
                continue;
            }
            let (colour, state) = match run.state() {
                RunState::Live => (Colour::Green, "live".to_owned()),
                RunState::Finished(status) => (
                    if status == 0 { Colour::Dim } else { Colour::Yellow },
                    format!("exit {status}"),
                ),
                RunState::Killed => (Colour::Red, "killed".to_owned()),
            };
            writeln!(
                out,
                "{}  {}  {}  {}  {}",
                painter.paint(Colour::Cyan, run.title()),
                run.info.started.to_zoned_datetime(zone.clone()).strftime("%F %R"),
                painter.paint(colour, format!("{state:<8}")),
                painter.paint(Colour::Dim, text::of_path(run.base())),
                painter.paint(Colour::Plain, text::shortened(&run.info.command, 70)),
            )?;
        }
        Ok(out.flush()?)
    }
}

#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    which: WhichRun,
    /// Check an exported run: a folder with its audit.jsonl and seal.json
    #[arg(long, value_name = "DIR", conflicts_with = "run")]
    from: Option<PathBuf>,
    /// The public key [default: keys/audit.pub in reins's state folder]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

impl Verify {
    pub fn run(self) -> Result<()> {
        let key = PublicKey::read(
            &self.key.map_or_else(|| store().map(|store| store.public_key()), Ok)?,
        )?;
        let (folder, id) = match self.from {
            Some(folder) => (folder, None),
            None => self.which.find().map(|run| (run.folder.clone(), Some(run.id().to_owned())))?,
        };
        let log = reins_audit::verify(&folder, &key).map_err(|alteration| {
            anyhow!("the log in {} was altered: {alteration}", folder.display())
        })?;
        ensure!(
            id.is_none_or(|id| id == log.run),
            "the log in {} was altered: from record 1 on, it is that of run {}",
            folder.display(),
            log.run
        );
        let records = counted(log.records as usize, "record");
        Ok(match log.is_finished {
            true => writeln!(stdout(), "run {}: intact, {records}, signed to its end", log.run),
            false => writeln!(
                stdout(),
                "run {}: intact but unfinished, {records}, signed up to record {}",
                log.run,
                log.signed
            ),
        }?)
    }
}
