//! `reins undo` and `reins redo`.

mod list;
mod preview;

use std::collections::BTreeSet;
use std::io::{ErrorKind, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use reins_agents::Request;
use reins_agents::socket::{self, UndoExtent};
use reins_store::{Error, Moment, MovedRef, Preview, RunDir, UndoRequest, Undone};

use super::choice::{Choice, check_prompt_number, suggest_other_run};
use super::options::{WhichRun, chosen_paths, current_directory, enclosing_run, runs};
use super::view;
use super::wording::{self, say_unmatched};
use crate::output::{confirm, counted, say};

const MAX_NAMED: usize = 40;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("moment").args(["to", "last", "prompt", "redo", "list"]))]
pub struct Undo {
    /// Go back to just after this record; see `reins log` or --list
    #[arg(long, value_name = "SEQ")]
    to: Option<u64>,
    /// Take back the last command that changed something; again steps further back
    #[arg(long)]
    last: bool,
    /// Take back the prompt with this number alone, or else the last that changed something
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true)]
    prompt: Option<Option<usize>>,
    /// Take back the latest undo, as `reins redo` does
    #[arg(long)]
    redo: bool,
    /// List the prompts and commands that can be gone back to
    #[arg(long)]
    list: bool,
    /// With --list, only the latest N prompts
    #[arg(long, value_name = "N", requires = "list", default_value_t = wording::DEFAULT_PROMPTS)]
    limit: usize,
    #[command(flatten)]
    common: Common,
}

// All that `reins redo` takes.
#[derive(Args)]
pub struct Common {
    /// Only what is at or under these paths
    paths: Vec<PathBuf>,
    #[command(flatten)]
    which: WhichRun,
    /// Show what would be done
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Also list ignored files, build output and git's own files one by one
    #[arg(long, short)]
    all: bool,
    /// Also overwrite other people's edits to files, after saving them
    #[arg(long)]
    force: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Undo {
    pub fn redo(common: Common) -> Self {
        Self { to: None, last: false, prompt: None, redo: true, list: false, limit: 0, common }
    }

    pub fn run(self) -> Result<()> {
        let Common { which, dry_run, all, yes, .. } = &self.common;
        check_prompt_number(self.prompt, &self.common.paths)?;
        if let Some(run) = enclosing_run() {
            return self.ask_from_inside(&run);
        }
        if self.list {
            return list::print(which, self.limit);
        }
        // A container of a run that was killed may still be changing files.
        reins_engine::clear_up_containers(&reins_policy::Places::find()?.state)
            .into_iter()
            .for_each(say);
        let choice = self.choose()?;
        let run = &choice.run;
        let mut request = UndoRequest::default();
        request.paths = chosen_paths(&self.common.paths)?;
        request.force = self.common.force;
        request.moment = choice.moment;

        let asks = !yes && std::io::stdin().is_terminal();
        let needs_preview = *dry_run || asks || self.last;
        let preview = if needs_preview { Some(run.changes()?.preview(&request)?) } else { None };
        for line in self.lasting_effects(&choice, preview.as_ref()) {
            say(line);
        }
        if let Some(preview) = preview.filter(|_| *dry_run || asks) {
            for note in &preview.notes {
                say(note);
            }
            if !preview.differences.is_empty() {
                preview::print(run, &preview, preview::Detail::of(*all, *dry_run))?;
                if *dry_run || !confirm(&format!("{} {}?", self.verb(), self.subject(&choice)))? {
                    return Ok(());
                }
            } else if *dry_run {
                return self.say_nothing_to_do(&choice);
            }
            request.fingerprint = Some(preview.fingerprint);
        }
        let _pause = reins_control::pause(run)?;
        let undone = run.changes()?.undo(&request).map_err(|error| explain(error, run))?;
        self.report(&choice, &undone)
    }

    fn choose(&self) -> Result<Choice> {
        let which = &self.common.which;
        // A live run journals its latest writes to open files before it pauses.
        for run in runs()?.of_repository(&current_directory()?).iter().filter(|run| run.is_live()) {
            reins_control::pause(run)?;
        }
        if let Some(number) = self.prompt {
            return Choice::of_prompt(which, number);
        }
        if self.redo {
            return Choice::last_undo(which);
        }
        let choice = Choice::of_run(which, self.moment())?;
        if let Some((seq, last)) = self.to.zip(choice.run.last_seq()) {
            let title = choice.run.title();
            ensure!(seq <= last, "run {title} has no record {seq}; its last is {last}");
        }
        Ok(choice)
    }

    fn moment(&self) -> Moment {
        match self.to {
            Some(seq) => Moment::After(seq),
            None if self.last => Moment::BeforeLastCommand,
            None if self.prompt.is_some() => Moment::BeforeLastPrompt,
            None if self.redo => Moment::BeforeLastUndo,
            None => Moment::Start,
        }
    }

    fn lasting_effects(&self, choice: &Choice, preview: Option<&Preview>) -> Vec<String> {
        let records = match (choice.moment, &choice.prompt) {
            _ if !self.common.paths.is_empty() => None,
            // Later prompts that changed no file may have pushed or published this one's work.
            (_, Some(prompt)) if self.prompt == Some(None) => Some(prompt.seq..=u64::MAX),
            (_, Some(prompt)) => Some(prompt.seq..=prompt.last_seq),
            (Moment::Start, _) => Some(0..=u64::MAX),
            (Moment::After(seq), _) => Some(seq..=u64::MAX),
            (Moment::BeforeLastUndo, _) => None,
            _ => preview.and_then(|preview| preview.checkpoint).map(|seq| seq..=u64::MAX),
        };
        records.map(|records| choice.run.lasting_effects(records)).unwrap_or_default()
    }

    /// The model could have typed this, so the run's supervisor asks a person first.
    fn ask_from_inside(&self, run: &str) -> Result<()> {
        ensure!(
            !self.list && !self.common.dry_run && !self.common.force,
            "--list, --dry-run and --force work only outside the run; use another terminal"
        );
        let extent = match self.moment() {
            Moment::After(seq) => UndoExtent::After(seq),
            Moment::BeforeLastCommand => UndoExtent::Command,
            Moment::BeforeLastPrompt => match self.prompt.flatten() {
                Some(number) => UndoExtent::Checkpoint(view::checkpoint_of(run, number)?),
                None => UndoExtent::Prompt,
            },
            Moment::BeforeLastUndo => UndoExtent::Undo,
            _ => UndoExtent::Run,
        };
        let paths = chosen_paths(&self.common.paths)?.into_iter().map(Into::into).collect();
        for line in socket::send(run, &Request::Undo { extent, paths })? {
            say(line);
        }
        Ok(())
    }

    fn verb(&self) -> &'static str {
        if self.redo { "redo" } else { "undo" }
    }

    /// What is being taken back, or redone.
    fn subject(&self, choice: &Choice) -> String {
        let run = format!("run {}", choice.run.title());
        let mut subject = match (&choice.prompt, choice.moment) {
            (Some(prompt), _) => wording::prompt(prompt),
            (None, Moment::BeforeLastCommand) => format!("the last command of {run}"),
            (None, Moment::BeforeLastPrompt) => format!("the last prompt of {run}"),
            (None, Moment::BeforeLastUndo) => format!("what was last undone of {run}"),
            (None, Moment::After(seq)) => format!("{run} after record {seq}"),
            (None, _) => run,
        };
        if !self.common.paths.is_empty() {
            subject.insert_str(0, "part of ");
        }
        if !is_here(&choice.run) {
            subject += &format!(" in {}", choice.run.base().display());
        }
        subject
    }

    fn say_nothing_to_do(&self, choice: &Choice) -> Result<()> {
        let run = &choice.run;
        let place = choice.prompt.as_ref().map(|prompt| format!(" in {}", wording::prompt(prompt)));
        say(format!("there is nothing to {}{}", self.verb(), place.unwrap_or_default()));
        let is_plain = self.moment() == Moment::Start && self.common.paths.is_empty();
        if is_plain && self.common.which.run.is_none() && !run.stage_folder().exists() {
            suggest_other_run(run, "undo")?;
        }
        Ok(())
    }

    fn report(&self, choice: &Choice, undone: &Undone) -> Result<()> {
        let run = &choice.run;
        for line in &undone.damage {
            say(line);
        }
        let merged = undone.restored.iter().filter(|difference| difference.is_merged());
        for difference in merged.take(MAX_NAMED) {
            say(format!("kept someone else's edit to {}", run.name_of(&difference.path)));
        }
        for (path, why) in undone.left.iter().take(MAX_NAMED) {
            say(format!("left {}: {why}", run.name_of(path)));
        }
        if undone.left.len() > MAX_NAMED {
            say(format!("and {} more; --dry-run lists them", undone.left.len() - MAX_NAMED));
        }
        let top_folder = |path: &PathBuf| run.name_of(path).split('/').next().map(str::to_owned);
        for folder in BTreeSet::from_iter(undone.to_rebuild.iter().filter_map(top_folder)) {
            say(format!(
                "some build output in {folder} was not saved, for want of room; build it again"
            ));
        }
        for path in undone.discarded.iter().take(MAX_NAMED) {
            let name = run.name_of(path);
            say(format!("there was no room to keep the run's {name}, so a redo will lack it"));
        }

        say_unmatched(&self.common.paths, undone, run)?;
        let is_whole = undone.left.is_empty() && undone.damage.is_empty();
        if !undone.restored.is_empty() {
            let partly = if is_whole { "" } else { "partly " };
            let verb = if self.redo { "redid" } else { "undid" };
            let files = wording::files(run, undone);
            say(format!("{partly}{verb} {}: {files}", self.subject(choice)));
            for moved in &undone.refs {
                say(MovedRef::from(moved).summary);
            }
            if !self.redo {
                let flag = if is_here(run) {
                    self.common.which.flag()
                } else {
                    format!(" --run {}", run.id())
                };
                say(format!("`reins redo{flag}` takes that back"));
            }
        } else if is_whole {
            self.say_nothing_to_do(choice)?;
        }
        for note in &undone.notes {
            say(note);
        }
        if !undone.left.is_empty() && self.prompt == Some(None) {
            say(
                "`--prompt` tries this prompt again; add --force to overwrite, or go on with --prompt=N",
            );
        }
        let left = counted(undone.left.len(), "change");
        ensure!(undone.left.is_empty(), "{left} could not be {}ne", self.verb());
        ensure!(undone.damage.is_empty(), "some changes may not have been undone");
        Ok(())
    }
}

fn is_here(run: &RunDir) -> bool {
    std::env::current_dir().is_ok_and(|here| run.is_at(&here))
}

fn explain(error: Error, run: &RunDir) -> anyhow::Error {
    let Error::Io(cause) = &error else { return error.into() };
    let is_refusal =
        matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem);
    if !is_refusal {
        return error.into();
    }
    let folder = run.history_folder();
    anyhow!(
        "undo first saves what it replaces in {}, which must be writable: {cause}",
        folder.display()
    )
}
