//! `reins verify`.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use reins_audit::{Intact, PublicKey};
use reins_store::ChangesKind;

use super::options::{WhichRun, runs};
use crate::output::{counted, say, stdout};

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
            let log = reins_audit::verify(folder, &key).map_err(|cause| altered(folder, cause))?;
            return print_intact(&log, "");
        }
        let run = self.which.find()?;
        let log = run.verify_log(&key).map_err(|cause| altered(&run.folder, cause))?;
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

fn altered(folder: &Path, cause: impl Display) -> anyhow::Error {
    anyhow!("the log in {} was altered: {cause}", folder.display())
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
