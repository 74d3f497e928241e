//! `reins restart`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;
use reins_store::{Invocation, RunDir};

use super::invocation::with_stage_flag;
use super::options::{current_directory, runs};
use crate::output::say;

#[derive(Args)]
pub struct Restart {
    /// A run's name, its id, or the start of that [default: the latest detached run of this workspace]
    #[arg(value_name = "RUN", conflicts_with = "run")]
    named: Option<String>,
    /// The same as RUN
    #[arg(long, value_name = "ID")]
    run: Option<String>,
}

impl Restart {
    /// Becomes the `reins` that starts the new run, so it returns only on failure.
    pub fn run(self) -> Result<()> {
        let run = self.find()?;
        let Invocation { mut options, command } = run.invocation()?;
        let directory = run.directory();
        std::env::set_current_dir(directory)
            .with_context(|| format!("cannot start again in {}", directory.display()))?;
        if run.is_live() {
            reins_control::stop(&run)?;
            say(format!("stopped run {}", run.title()));
        }
        if run.stage_folder().exists() {
            options = with_stage_flag(&options, format!("--resume={}", run.id()));
        } else if run.was_staged() {
            options = with_stage_flag(&options, "--stage".into());
        }
        let mut reins = Command::new(std::env::current_exe()?);
        reins.args(options).args(command).env("PWD", directory);
        Err(reins.exec()).context("cannot start reins again")
    }

    fn find(self) -> Result<RunDir> {
        let runs = runs()?;
        if let Some(wanted) = self.named.or(self.run) {
            return Ok(runs.find(&wanted)?);
        }
        let here = current_directory()?;
        let latest = runs.all().into_iter().rfind(|run| run.is_at(&here) && run.was_detached());
        latest.context("no run here was started with --detach; see `reins runs`")
    }
}
