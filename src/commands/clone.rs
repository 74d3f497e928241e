//! `reins clone`.

use std::io::Write;

use anyhow::{Context, Result};
use clap::Args;
use reins_store::RunDir;

use super::options::{current_directory, runs};
use crate::output::{say, stdout};

#[derive(Args)]
pub struct CloneStage {
    /// A run's name, its id, or the start of that [default: the latest run of this workspace that has a stage]
    #[arg(value_name = "RUN", conflicts_with = "run")]
    named: Option<String>,
    /// The same as RUN
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// A name for the copy, which will do wherever its id does
    #[arg(long)]
    name: Option<String>,
}

impl CloneStage {
    pub fn run(self) -> Result<()> {
        let source = self.find()?;
        let _pause = reins_control::pause(&source)?;
        let copy = runs()?.clone_stage(&source, self.name.as_deref())?;
        say(format!(
            "copied the stage of run {}; go on from the copy with `reins exec --resume {} -- COMMAND`",
            source.title(),
            copy.name().unwrap_or(copy.id())
        ));
        let mut out = stdout();
        writeln!(out, "{}", copy.id())?;
        Ok(out.flush()?)
    }

    fn find(&self) -> Result<RunDir> {
        let runs = runs()?;
        if let Some(wanted) = self.named.as_ref().or(self.run.as_ref()) {
            return Ok(runs.find(wanted)?);
        }
        let here = current_directory()?;
        let is_staged_here = |run: &RunDir| run.is_at(&here) && run.stage_folder().exists();
        let latest = runs.all().into_iter().rfind(is_staged_here);
        latest.context("no run here has a stage; start one with `reins exec --stage`")
    }
}
