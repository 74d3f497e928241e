//! Which run, and which part of it, `diff` and `undo` mean.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use reins_model::PromptSource;
use reins_store::{ChangesKind, FileGroup, FileGroups, Moment, RunDir, Turn, UndoRequest};

use super::options::{WhichRun, current_directory, runs};
use crate::output::say;

pub struct Choice {
    pub run: RunDir,
    pub moment: Moment,
    /// The prompt that `moment` is about.
    pub prompt: Option<Turn>,
}

impl Choice {
    pub fn of_run(which: &WhichRun, moment: Moment) -> Result<Self> {
        Ok(Self { run: which.find()?, moment, prompt: None })
    }

    /// The prompt with this number, or else the last that has something left to take back.
    pub fn of_prompt(which: &WhichRun, number: Option<usize>) -> Result<Self> {
        let Some(number) = number else { return Self::last_prompt(which) };
        let mut prompts = which.prompts()?;
        prompts.retain_number(number)?;
        let run = prompts.run_of(&prompts.turns[0]).clone();
        let turn = prompts.turns.remove(0);
        let seq = run.changes()?.checkpoint_in(turn.seq..=turn.last_seq)?;
        // A prompt that changed nothing has no checkpoint, and so an empty plan.
        let moment = Moment::Checkpoint(seq.unwrap_or(turn.seq));
        Ok(Self { run, moment, prompt: Some(turn) })
    }

    fn last_prompt(which: &WhichRun) -> Result<Self> {
        let mut prompts = which.prompts()?;
        // Another worktree's agent may be at work on something else.
        let here = current_directory()?;
        let is_here = |turn: &Turn| turn.number.is_some() && prompts.run_of(turn).is_at(&here);
        if prompts.turns.iter().any(is_here) {
            prompts.retain_runs(|run| run.is_at(&here));
        }
        let mut last_of_run = HashMap::new();
        for turn in prompts.turns.iter().rev() {
            let run = prompts.run_of(turn);
            if turn.is_whole_run() && changed_workspace(run) && !run.stage_folder().exists() {
                bail!(
                    "the latest changes are those of run {}, and none follows a prompt; use --run {} \
                     without --prompt, or choose a prompt from `reins undo --list`",
                    run.title(),
                    run.id()
                );
            }
            if turn.source == PromptSource::Start {
                continue;
            }
            if !last_of_run.contains_key(run.id()) {
                let context = || format!("cannot tell which prompt of run {} is last", run.title());
                last_of_run.insert(run.id(), last_standing_prompt(run).with_context(context)?);
            }
            if let Some(seq) = last_of_run[run.id()].filter(|seq| turn.contains(*seq)) {
                let moment = Moment::Checkpoint(seq);
                return Ok(Self { run: run.clone(), moment, prompt: Some(turn.clone()) });
            }
        }
        // If the log is lost, the journal still knows the prompts.
        match prompts.turns.last() {
            Some(turn) => Ok(Self {
                run: prompts.run_of(turn).clone(),
                moment: Moment::BeforeLastPrompt,
                prompt: None,
            }),
            None => Self::of_run(which, Moment::BeforeLastPrompt),
        }
    }

    /// The latest undo that has not been taken back, in whichever run.
    pub fn last_undo(which: &WhichRun) -> Result<Self> {
        let moment = Moment::BeforeLastUndo;
        if which.run.is_some() {
            return Self::of_run(which, moment);
        }
        let here = current_directory()?;
        let mut candidates = runs()?.of_repository(&here);
        candidates.sort_by_cached_key(|run| Reverse((run.is_at(&here), run.journal_changed())));
        let mut latest: Option<(SystemTime, RunDir)> = None;
        for run in candidates {
            // An undo is never later than the last line of its journal.
            let is_later = |time| {
                latest.as_ref().is_none_or(|(best, other)| {
                    time > *best && run.is_at(&here) == other.is_at(&here)
                })
            };
            let Some(changed) = run.journal_changed().filter(|time| is_later(*time)) else {
                continue;
            };
            let sessions = run.changes().and_then(|changes| changes.sessions()).unwrap_or_default();
            let undo = sessions.into_iter().rfind(|session| session.is_standing);
            if let Some(time) =
                undo.map(|undo| undo.time.unwrap_or(changed)).filter(|time| is_later(*time))
            {
                latest = Some((time, run));
            }
        }
        match latest {
            Some((_, run)) => Ok(Self { run, moment, prompt: None }),
            None => Self::of_run(which, moment),
        }
    }
}

/// The record of the prompt that `reins undo --prompt --run` would take back.
fn last_standing_prompt(run: &RunDir) -> Result<Option<u64>> {
    let changes = run.changes()?;
    if changes.kind() != ChangesKind::Journalled {
        return Ok(None);
    }
    let mut request = UndoRequest::default();
    request.moment = Moment::BeforeLastPrompt;
    Ok(changes.preview(&request)?.checkpoint)
}

fn changed_workspace(run: &RunDir) -> bool {
    let listing = run.changes().and_then(|all| all.listing(Moment::Start, &[], |_| true));
    let Ok(listing) = listing else { return false };
    let mut groups = FileGroups::of_all(run, &listing.differences);
    let mut inside = listing.differences.iter().filter(|file| file.path.starts_with(run.base()));
    inside.any(|file| groups.of(file) == FileGroup::Source)
}

/// For when `run` has no changes: names the latest run of its repository that has some.
pub fn suggest_other_run(run: &RunDir, command: &str) -> Result<()> {
    let mut others = runs()?.of_repository(&current_directory()?);
    others.retain(|other| other.id() != run.id());
    if let Some(other) = others.into_iter().rfind(changed_workspace) {
        say(format!(
            "the latest run with changes is {}; use `reins {command} --run {}`, or `reins {command} --prompt`",
            other.title(),
            other.name().unwrap_or(other.id())
        ));
    }
    Ok(())
}

/// In `--prompt 3`, the number would be taken for a path.
pub fn check_prompt_number(prompt: Option<Option<usize>>, paths: &[PathBuf]) -> Result<()> {
    let is_number = |path: &&PathBuf| path.to_string_lossy().parse::<usize>().is_ok();
    match paths.iter().find(is_number) {
        Some(number) if prompt == Some(None) => {
            bail!(
                "for that prompt, write --prompt={0}; for a file of that name, ./{0}",
                number.display()
            )
        }
        _ => Ok(()),
    }
}
