//! Which run, and which part of it, `diff` and `undo` mean.

use anyhow::{Result, bail};
use reins_model::PromptSource;
use reins_store::{ChangesKind, FileDetail, Moment, Prompts, RunDir, Turn, UndoRequest};

use super::options::{WhichRun, current_directory, runs};
use crate::output::say;

/// The search for the last prompt looks at this many, and then this many times more.
const SEARCH_STEP: usize = 8;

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

    /// The last prompt that changed something and has not been undone, in whichever run.
    pub fn last_prompt(which: &WhichRun) -> Result<Self> {
        let mut prompts = which.prompts()?;
        // Another worktree's agent may be at work on something else.
        let here = current_directory()?;
        let is_here = |turn: &Turn| turn.number.is_some() && prompts.run_of(turn).is_at(&here);
        if prompts.turns.iter().any(is_here) {
            prompts.retain_runs(|run| run.is_at(&here));
        }
        let Some(latest) = prompts.turns.last().map(|turn| prompts.run_of(turn).clone()) else {
            return Self::of_run(which, Moment::BeforeLastPrompt);
        };
        let moment = Moment::BeforeLastPrompt;
        let Some(turn) = last_standing(&mut prompts) else {
            return Ok(Self { run: latest, moment, prompt: None });
        };
        let run = prompts.run_of(&turn).clone();
        if turn.is_whole_run() {
            bail!(
                "the latest changes are those of run {}, and none follows a prompt; use --run {} \
                 without --prompt, or choose a prompt from `reins undo --list`",
                run.title(),
                run.id()
            );
        }
        if let Some(damage) = prompts.damage.first().filter(|_| run.id() != latest.id()) {
            bail!("{damage}; so choose a prompt by its number, or a run with --run");
        }
        Ok(Self { run, moment, prompt: Some(turn) })
    }

    /// The latest undo that has not been taken back, in whichever run.
    pub fn last_undo(which: &WhichRun) -> Result<Self> {
        let moment = Moment::BeforeLastUndo;
        if which.run.is_some() {
            return Self::of_run(which, moment);
        }
        let here = current_directory()?;
        let mut candidates = runs()?.of_repository(&here);
        candidates.sort_by_cached_key(|run| (run.is_at(&here), run.journal_changed()));
        let mut redo = UndoRequest::default();
        redo.moment = moment;
        let can_redo = |run: &RunDir| {
            run.changes().and_then(|all| all.preview_undo(&redo)).is_ok_and(|plan| !plan.is_empty())
        };
        match candidates.into_iter().rfind(can_redo) {
            Some(run) => Ok(Self { run, moment, prompt: None }),
            None => Self::of_run(which, moment),
        }
    }
}

fn last_standing(prompts: &mut Prompts) -> Option<Turn> {
    let stands = |turn: &Turn, run: &RunDir| {
        let is_prompt = turn.source != PromptSource::Start && turn.checkpoint.is_some();
        let is_plain_run = turn.is_whole_run() && !run.stage_folder().exists();
        (is_prompt || is_plain_run) && turn.has_changes() && !turn.is_undone
    };
    let mut count = SEARCH_STEP;
    while !prompts.turns.is_empty() {
        let earlier = prompts.retain_latest(count);
        prompts.fill(FileDetail::Names);
        if let Some(turn) = prompts.turns.iter().rfind(|turn| stands(turn, prompts.run_of(turn))) {
            return Some(turn.clone());
        }
        prompts.turns = earlier;
        count *= SEARCH_STEP;
    }
    None
}

/// For when `run` has no changes: names the latest run of its repository that has some.
pub fn suggest_other_run(run: &RunDir, command: &str) -> Result<()> {
    let has_changes = |other: &RunDir| {
        let changes =
            other.changes().ok().filter(|changes| changes.kind() != ChangesKind::Collected);
        let listing = changes.and_then(|all| all.listing(Moment::Start, &[], |_| true).ok());
        listing.is_some_and(|listing| listing.differences.iter().any(|file| !file.is_gits_own()))
    };
    let mut others = runs()?.of_repository(&current_directory()?);
    others.retain(|other| other.id() != run.id());
    if let Some(other) = others.into_iter().rfind(has_changes) {
        say(format!(
            "the latest run with changes is {}; use `reins {command} --run {}`, or `reins {command} --prompt`",
            other.title(),
            other.name().unwrap_or(other.id())
        ));
    }
    Ok(())
}
