//! `reins runs` and `reins verify`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use jiff::tz::TimeZone;
use reins_audit::{Intact, PublicKey};
use reins_model::text;
use reins_store::{ChangesKind, RunState};

use super::options::{WhichRun, runs};
use crate::output::{Colour, Painter, When, counted, say, stdout};

#[derive(Args)]
pub struct Runs {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Runs {
    pub fn run(self) -> Result<()> {
        let mut out = stdout();
        let painter = Painter::new(When::Auto);
        let zone = TimeZone::system();
        for run in runs()?.all() {
            if self.json {
                writeln!(out, "{}", run.to_json())?;
                continue;
            }
            let (colour, state) = match run.state() {
                RunState::Live => (Colour::Green, "live".to_owned()),
                RunState::Finished(0) => (Colour::Dim, "exit 0".to_owned()),
                RunState::Finished(status) => (Colour::Yellow, format!("exit {status}")),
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
        let key = match &self.key {
            Some(file) => PublicKey::read(file)?,
            None => runs()?.public_key()?,
        };
        if let Some(folder) = &self.from {
            ensure!(folder.is_dir(), "{} is not a folder", folder.display());
            return print_intact(&verify_log(folder, &key)?, "");
        }
        let run = self.which.find()?;
        let log = verify_log(&run.folder, &key)?;
        ensure!(
            log.run == run.id(),
            "the log in {} was altered: from record 1 on, it is that of run {}",
            run.folder.display(),
            log.run
        );
        let changes = run.changes()?;
        if changes.kind() == ChangesKind::Collected {
            return print_intact(&log, "");
        }
        let history = changes.verify()?;
        for line in &history.damage {
            say(line);
        }
        ensure!(
            history.damage.is_empty(),
            "the log of run {} is sound, but its history is not",
            run.id()
        );
        if history.contents == 0 {
            return print_intact(&log, "");
        }
        print_intact(&log, &format!("; {} checked", counted(history.contents, "saved content")))
    }
}

fn verify_log(folder: &Path, key: &PublicKey) -> Result<Intact> {
    reins_audit::verify(folder, key)
        .map_err(|alteration| anyhow!("the log in {} was altered: {alteration}", folder.display()))
}

fn print_intact(log: &Intact, addition: &str) -> Result<()> {
    let records = counted(log.records as usize, "record");
    let state = if log.is_finished {
        format!("intact, {records}, signed to its end")
    } else {
        format!("intact but unfinished, {records}, signed up to record {}", log.signed)
    };
    Ok(writeln!(stdout(), "run {}: {state}{addition}", log.run)?)
}
