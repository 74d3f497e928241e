//! `reins apply` and `reins discard`, for runs with `--stage`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use reins_audit::text;
use reins_history::{Difference, Outcome, Stage};
use reins_policy::{Action, Change, Options, Places, Policy, Verdict};
use reins_store::RunDir;
use reins_supervisor::evidence::{self, Files};

use super::options::{WhichRun, chosen_paths};
use crate::output::{counted, relative, say};

const LARGEST_SETTINGS: usize = 8 << 20;

#[derive(Args)]
pub struct Apply {
    /// Only what is at or under these paths
    paths: Vec<PathBuf>,
    #[command(flatten)]
    which: WhichRun,
    /// Also commit the changes on the current branch
    #[arg(long)]
    commit: bool,
    /// Also overwrite what has changed since the stage began
    #[arg(long)]
    force: bool,
}

fn ended_stage(run: &RunDir) -> Result<Stage> {
    ensure!(!run.is_live(), "run {} is still going", run.info.id);
    run.stage()?.with_context(|| format!("run {} has no stage", run.info.id))
}

/// Why a person should look at a staged file before anything runs it.
fn doubt(policy: &Policy, stage: &Stage, difference: &Difference) -> Option<String> {
    let path = &difference.path;
    let judgement = policy.judge(&Action::Write { path, change: Change::Content }, &Files);
    if judgement.verdict == Verdict::Allow
        || difference.outcome == Outcome::Removed
        || difference.is_directory()
    {
        return None;
    }
    if !policy.is_settings_file(path) {
        return Some(judgement.why().to_owned());
    }
    let [old, new] =
        [path, &stage.staged_path(path)?].map(|path| evidence::content(path, LARGEST_SETTINGS));
    policy.new_program_setting(path, &old.unwrap_or_default(), new.as_deref())
}

/// Merely looking at a repository rewrites its index, so that alone is no conflict.
fn settle_index(differences: &mut Vec<Difference>) {
    let is_index =
        |difference: &Difference| difference.is_gits_own() && difference.path.ends_with("index");
    if differences.iter().any(|difference| difference.is_gits_own() && !is_index(difference)) {
        differences
            .iter_mut()
            .filter(|difference| is_index(difference))
            .for_each(|index| index.is_conflict = false);
    }
    differences.retain(|difference| !(difference.is_conflict && is_index(difference)));
}

impl Apply {
    pub fn run(self) -> Result<()> {
        let run = self.which.find()?;
        let (stage, base, history) = (ended_stage(&run)?, run.base(), run.changes()?.history()?);
        let policy = Options { workspace: Some(base.to_owned()), ..Options::default() }
            .load(&Places::find()?)?;
        let mut differences = stage.differences(&chosen_paths(&self.paths)?)?;
        settle_index(&mut differences);
        let half_applied = history.half_applied();
        let conflicts: Vec<_> = differences
            .iter()
            .filter(|difference| {
                difference.is_conflict && !self.force && !half_applied.contains(&*difference.path)
            })
            .collect();
        conflicts.iter().for_each(|conflict| {
            say(format!("{} has changed since the stage began", relative(&conflict.path, base)))
        });
        ensure!(
            conflicts.is_empty(),
            "nothing was applied; see `reins diff`, then name the paths to take or use --force"
        );
        for difference in &differences {
            doubt(&policy, &stage, difference).into_iter().for_each(|why| {
                say(format!("look at {}: {why}", relative(&difference.path, base)))
            });
        }

        let touched: BTreeSet<_> = differences
            .iter()
            .filter(|difference| !difference.is_directory())
            .map(|difference| difference.path.clone())
            .collect();
        let applied = history.apply(differences)?;
        applied.left.iter().for_each(|(path, why)| {
            say(format!("could not apply {}: {why}", relative(path, base)))
        });
        ensure!(
            applied.left.is_empty(),
            "run `reins apply` again, or take the rest back with `reins undo`"
        );
        say(format!(
            "applied {}; `reins undo` takes that back",
            counted(applied.restored.len(), "change")
        ));
        if self.paths.is_empty() {
            stage.discard()?;
        }
        if self.commit {
            commit(&policy, &run, &touched)?;
        }
        Ok(())
    }
}

fn commit(policy: &Policy, run: &RunDir, touched: &BTreeSet<PathBuf>) -> Result<()> {
    // An earlier apply's folder knows an older HEAD.
    let _ = std::fs::remove_dir_all(run.git_folder());
    let mut committer = reins_engine::committer(policy, run)?;
    let message = format!(
        "{}\n\nReins-Run: {}\n",
        text::shown(&*text::shortened(&run.info.command, 64)),
        run.info.id
    );
    if committer.commit(touched, &message, &|path| policy.is_secret_file(path, &Files))? {
        committer.advance_branch(touched)?;
    }
    Ok(())
}

pub fn discard(which: &WhichRun) -> Result<()> {
    let run = which.find()?;
    ended_stage(&run)?.discard()?;
    say(format!("discarded the stage of run {}", run.info.id));
    Ok(())
}
