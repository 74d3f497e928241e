//! Arguments that several commands share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use reins_agents::RUN_VARIABLE;
use reins_model::{Rule, Verdict};
use reins_policy::{Options, Places, Profile, resolve_existing};
use reins_store::{Prompts, RunDir, Runs};

use super::view;
use crate::output::say;

#[derive(Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    /// The folder that the run may change freely [default: the repository that holds the current directory, or that directory]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// One more folder to treat as the workspace
    #[arg(long, value_name = "DIR")]
    add_dir: Vec<PathBuf>,
    /// A policy to apply on top of the user's and the project's
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The agent's profile [default: chosen from the command]
    #[arg(long, value_name = "NAME", value_parser = profile_name)]
    pub profile: Option<String>,
    /// Allow what a pattern covers. KIND is read, write, exec, connect, listen, sql, tool or container
    #[arg(long, value_name = "KIND:PATTERN")]
    allow: Vec<Rule>,
    /// Ask about what a pattern covers
    #[arg(long, value_name = "KIND:PATTERN")]
    ask: Vec<Rule>,
    /// Deny what a pattern covers
    #[arg(long, value_name = "KIND:PATTERN")]
    deny: Vec<Rule>,
    /// Give the files that a pattern covers as copies, with a placeholder for each secret
    #[arg(long, value_name = "read:PATTERN", value_parser = mask_rule)]
    mask: Vec<Rule>,
}

fn mask_rule(text: &str) -> std::result::Result<Rule, String> {
    match text.parse::<Rule>() {
        Ok(rule) if rule.kind == reins_model::Kind::Read => Ok(rule.masked()),
        _ => Err("expected read:PATTERN, such as read:.env".into()),
    }
}

fn profile_name(name: &str) -> Result<String> {
    let names = Profile::names(&Places::find()?);
    ensure!(names.iter().any(|known| known == name), "the profiles are {}", names.join(", "));
    Ok(name.to_owned())
}

impl PolicyArgs {
    pub fn options(self, command: Vec<OsString>) -> Options {
        let lists = [
            (Verdict::Allow, self.allow),
            (Verdict::Ask, self.ask),
            (Verdict::Deny, self.deny),
            (Verdict::Ask, self.mask),
        ];
        let rules = lists
            .into_iter()
            .flat_map(|(verdict, rules)| rules.into_iter().map(move |rule| (verdict, rule)));
        Options {
            workspace: self.workspace,
            added_folders: self.add_dir,
            file: self.policy,
            profile: self.profile,
            rules: rules.collect(),
            command,
            ..Options::default()
        }
    }
}

#[derive(Args)]
pub struct WhichRun {
    /// A run's name, its id, or the start of that [default: the latest run of this workspace]
    #[arg(long, value_name = "ID")]
    pub run: Option<String>,
}

// The same, where the run may also be the first argument.
#[derive(Args)]
pub struct NamedRun {
    /// The same as --run
    #[arg(value_name = "RUN", conflicts_with = "run")]
    name: Option<String>,
    #[command(flatten)]
    which: WhichRun,
}

impl NamedRun {
    pub fn which(self) -> WhichRun {
        WhichRun { run: self.which.run.or(self.name) }
    }
}

/// The id of the run that this process is in, if it is in one.
pub fn enclosing_run() -> Option<String> {
    std::env::var(RUN_VARIABLE).ok().filter(|id| !id.is_empty())
}

pub fn runs() -> Result<Runs> {
    ensure!(
        enclosing_run().is_none(),
        "inside a run, only show, diff, checkpoint, undo and redo work; use another terminal"
    );
    let places = Places::find()?;
    let runs = Runs::new(places.state).seen_from(&places.current);
    match view::reader() {
        Some(id) => Ok(runs.clone().confined_to(runs.find(&id)?.base())),
        None => Ok(runs),
    }
}

pub fn current_directory() -> Result<PathBuf> {
    Ok(Places::find()?.current)
}

impl WhichRun {
    /// What a command that is advised needs in order to mean the same run.
    pub fn flag(&self) -> String {
        self.run.as_ref().map(|wanted| format!(" --run {wanted}")).unwrap_or_default()
    }

    /// The turns of the run that was named, or else of all this repository's runs.
    pub fn prompts(&self) -> Result<Prompts> {
        let runs = runs()?;
        let Some(wanted) = &self.run else {
            let here = current_directory()?;
            let prompts = runs.prompts(&here);
            if prompts.turns.is_empty() {
                runs.latest(&here)?;
            }
            return Ok(prompts);
        };
        Ok(runs.prompts_of(&runs.find(wanted)?))
    }

    /// The run that was named, or else the latest of this workspace that has not ended.
    pub fn find_live(&self) -> Result<RunDir> {
        let mut run = self.find()?;
        if self.run.is_none()
            && !run.is_live()
            && let Some(other) = runs()?.overlapping(&run).into_iter().rfind(|run| run.is_live())
        {
            say(format!("that run has ended, so using {}", other.title()));
            run = other;
        }
        ensure!(run.is_live(), "run {} has ended", run.title());
        Ok(run)
    }

    /// Says which run it chose, where another could have been meant.
    pub fn find(&self) -> Result<RunDir> {
        let run = self.choose()?;
        if let Some(damage) = &run.damage {
            say(format!("{damage}; going by the run's log"));
        }
        Ok(run)
    }

    fn choose(&self) -> Result<RunDir> {
        let runs = runs()?;
        if let Some(wanted) = self.run.clone().or_else(view::reader) {
            return Ok(runs.find(&wanted)?);
        }
        let run = runs.latest(&current_directory()?)?;
        if let Some(other) = runs.overlapping(&run).last() {
            say(format!(
                "using the latest run, {}; for the one beside it, add --run {}",
                run.title(),
                other.name().unwrap_or(other.id())
            ));
        }
        Ok(run)
    }
}

/// A name that the user typed, as a run would have recorded it. The last part is not followed.
pub fn recorded_path(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    Ok(match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => resolve_existing(folder).join(name),
        _ => resolve_existing(&path),
    })
}

/// Each name both with and without its symlinks resolved, since the run may have made those.
pub fn chosen_paths(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let both = paths.iter().map(|path| Ok([std::path::absolute(path)?, recorded_path(path)?]));
    Ok(both.collect::<Result<Vec<_>>>()?.concat())
}
