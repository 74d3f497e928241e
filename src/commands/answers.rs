//! `reins answers`, `reins allow` and `reins trust`: what the user has decided about one workspace.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use reins_control::AnswersRequest;
use reins_model::text::shown;
use reins_model::{Kind, Rule, Verdict};
use reins_policy::{Options, Places, resolve_existing};
use reins_store::RunDir;

use super::options::{WhichRun, enclosing_run, runs};
use crate::output::{say, stdout};

#[derive(Args)]
pub struct Workspace {
    /// The workspace [default: the repository that holds the current directory, or that directory]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

impl Workspace {
    fn path(&self, places: &Places) -> PathBuf {
        match &self.workspace {
            Some(folder) => resolve_existing(&places.current.join(folder)),
            None => places.default_workspace().unwrap_or_else(|| places.current.clone()),
        }
    }
}

#[derive(Args)]
pub struct Answers {
    #[command(flatten)]
    of: Workspace,
    /// Remove the answers with these numbers
    #[arg(long, value_name = "N", num_args = 1..)]
    remove: Vec<usize>,
    /// Remove them all
    #[arg(long)]
    clear: bool,
}

/// An answer, and the live run that it ends with, unless it is stored.
type Listed = ((Verdict, Rule), Option<String>);

impl Answers {
    pub fn run(self) -> Result<()> {
        let places = Places::find()?;
        let workspace = self.of.path(&places);
        let stored = reins_policy::Answers::of(&places, &workspace);
        let live = live_runs(&places, &stored)?;
        let listed = list(&stored, &live)?;
        if let Some(number) = self.remove.iter().find(|number| !(1..=listed.len()).contains(number))
        {
            bail!("there is no answer {number}; see `reins answers`");
        }
        if !self.clear && self.remove.is_empty() {
            return print(&listed);
        }
        let chosen =
            (1..).zip(listed).filter(|(number, _)| self.clear || self.remove.contains(number));
        let removed = Vec::from_iter(chosen.map(|(_, (answer, _))| answer));
        stored.edit(|answers| answers.retain(|answer| !removed.contains(answer)))?;
        tell(&live, || AnswersRequest::Withdraw(removed.clone()))?;
        print(&list(&stored, &live)?)
    }
}

/// The live runs that these answers count in. From inside a run, none can be reached.
fn live_runs(places: &Places, stored: &reins_policy::Answers) -> Result<Vec<RunDir>> {
    if enclosing_run().is_some() {
        return Ok(Vec::new());
    }
    let mut live = runs()?.live();
    live.retain(|run| reins_policy::Answers::of(places, run.base()).path == stored.path);
    Ok(live)
}

/// A run that does not reply keeps the request from no other.
fn tell(live: &[RunDir], request: impl Fn() -> AnswersRequest) -> Result<()> {
    let replies = Vec::from_iter(live.iter().map(|run| reins_control::answers(run, request())));
    for reply in replies {
        reply.context("a live run keeps its old answers")?;
    }
    Ok(())
}

fn list(stored: &reins_policy::Answers, live: &[RunDir]) -> Result<Vec<Listed>> {
    let mut listed = Vec::from_iter(stored.list()?.into_iter().map(|answer| (answer, None)));
    for run in live {
        let answers = reins_control::answers(run, AnswersRequest::List).unwrap_or_else(|error| {
            say(error.to_string());
            Vec::new()
        });
        for answer in answers {
            if !listed.iter().any(|(known, _)| *known == answer) {
                listed.push((answer, Some(run.name().unwrap_or(run.id()).to_owned())));
            }
        }
    }
    Ok(listed)
}

fn print(listed: &[Listed]) -> Result<()> {
    let mut out = stdout();
    for (number, ((verdict, rule), run)) in (1..).zip(listed) {
        let word = rule.keyword(*verdict);
        write!(out, "{number:>3}  {word:<5} {}", shown(&rule.to_string()))?;
        if let Some(program) = &rule.program {
            write!(out, "  (only {})", shown(program))?;
        } else if *verdict == Verdict::Allow && rule.kind == Kind::Read {
            write!(out, "  (every program)")?;
        }
        if let Some(run) = run {
            write!(out, "  (until run {run} ends)")?;
        }
        writeln!(out)?;
    }
    Ok(out.flush()?)
}

#[derive(Args)]
pub struct Allow {
    /// What to allow, such as write:~/notes. A relative path starts at the workspace
    #[arg(required = true, value_name = "KIND:PATTERN")]
    rules: Vec<Rule>,
    /// How long the rules last
    #[arg(long = "for", value_name = "SCOPE", default_value = "run")]
    scope: AllowScope,
    /// Let them cover only the program of this name. This is for read and connect rules
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    #[command(flatten)]
    which: WhichRun,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum AllowScope {
    /// Until the live run ends
    Run,
    /// In this repository's live and later runs
    Always,
}

impl Allow {
    pub fn run(self) -> Result<()> {
        ensure!(enclosing_run().is_none(), "a run cannot add rules; use another terminal");
        let places = Places::find()?;
        let rules = self.checked_rules(&places)?;
        let request = || AnswersRequest::Allow(rules.clone());
        if self.scope == AllowScope::Run {
            let run = self
                .which
                .find_live()
                .map_err(|cause| anyhow!("{cause}; for later runs, add `--for always`"))?;
            reins_control::answers(&run, request())?;
            say(format!("allowed until run {} ends", run.title()));
            return Ok(());
        }
        let workspace = match self.which.run {
            Some(_) => self.which.find()?.base().to_owned(),
            None => Workspace { workspace: None }.path(&places),
        };
        let stored = reins_policy::Answers::of(&places, &workspace);
        stored.edit(|answers| {
            answers.retain(|(_, rule)| !rules.contains(rule));
            answers.extend(rules.iter().map(|rule| (Verdict::Allow, rule.clone())));
        })?;
        tell(&live_runs(&places, &stored)?, request)?;
        say(format!("allowed in {} from now on", workspace.display()));
        Ok(())
    }

    fn checked_rules(&self, places: &Places) -> Result<Vec<Rule>> {
        let mut rules = self.rules.clone();
        if let Some(program) = &self.program {
            let takes_program = |rule: &Rule| matches!(rule.kind, Kind::Read | Kind::Connect);
            ensure!(
                rules.iter().all(takes_program),
                "--program is only for read and connect rules"
            );
            rules = rules.into_iter().map(|rule| rule.for_program(program)).collect();
        }
        let allowed = rules.iter().map(|rule| (Verdict::Allow, rule.clone()));
        Options { rules: allowed.collect(), ..Options::default() }.load(places)?;
        Ok(rules)
    }
}

#[derive(Args)]
pub struct Trust {
    #[command(flatten)]
    of: Workspace,
    /// Stop trusting it
    #[arg(long)]
    revoke: bool,
}

impl Trust {
    pub fn run(self) -> Result<()> {
        let places = Places::find()?;
        let file = reins_policy::trust(&places, &self.of.path(&places), !self.revoke)?;
        let effect = if self.revoke { "no longer counts" } else { "counts until it changes" };
        say(format!("{} {effect}", file.display()));
        Ok(())
    }
}
