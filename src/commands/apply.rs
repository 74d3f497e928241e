//! `reins apply` and `reins discard`, for runs with `--stage`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use reins_store::{ApplyRequest, Error, MovedRef};

use super::options::{WhichRun, chosen_paths};
use super::staged::StageReview;
use super::wording::{self, say_unmatched};
use crate::output::say;

#[derive(Args)]
pub struct Apply {
    /// Only what is at or under these paths
    paths: Vec<PathBuf>,
    #[command(flatten)]
    which: WhichRun,
    /// Also commit the changes on the current branch
    #[arg(long)]
    commit: bool,
    /// Also overwrite files that have changed since the stage began, after saving them
    #[arg(long)]
    force: bool,
    /// Accepted as by `undo`; this command never asks
    #[arg(long, short)]
    yes: bool,
}

impl Apply {
    pub fn run(self) -> Result<()> {
        let run = self.which.find()?;
        let name = |path: &PathBuf| run.name_of(path);
        let _pause = reins_control::pause(&run)?;
        let changes = run.changes()?;
        let paths = chosen_paths(&self.paths)?;
        let request = ApplyRequest { paths, force: self.force, fingerprint: None };

        let plan = match changes.plan_apply(&request) {
            Err(Error::Conflicts(paths)) => {
                for path in &paths {
                    say(format!("{} has changed since the stage began", name(path)));
                }
                bail!(
                    "nothing was applied; see `reins diff`, then name the paths to take or use --force"
                );
            }
            other => other?,
        };
        let review = StageReview::new(&run)?;
        for (path, why) in review.doubts(&changes, &plan) {
            say(format!("look at {}: {why}", name(&path)));
        }

        let applied = changes.apply(&request, plan)?;
        for (path, why) in &applied.left {
            say(format!("could not apply {}: {why}", name(path)));
        }
        let flag = self.which.flag();
        say_unmatched(&self.paths, &applied, &run)?;
        if applied.restored.is_empty() {
            say("nothing was applied");
        } else {
            let extent = wording::files(&run, &applied);
            say(format!("applied {extent}; `reins undo{flag}` takes that back"));
            for moved in &applied.refs {
                say(MovedRef::from(moved).summary);
            }
        }
        ensure!(
            applied.left.is_empty(),
            "the rest stays staged; `reins apply{flag}` tries it again"
        );
        if self.commit {
            review.commit(&applied.restored)?;
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Discard {
    #[command(flatten)]
    which: WhichRun,
    /// Accepted as by `undo`; this command never asks
    #[arg(long, short)]
    yes: bool,
}

impl Discard {
    pub fn run(self) -> Result<()> {
        let run = self.which.find()?;
        run.discard_stage()?;
        say(format!("discarded the stage of run {}", run.title()));
        Ok(())
    }
}
