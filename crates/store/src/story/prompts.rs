//! The turns of several runs, in one numbered line.

use std::collections::HashMap;
use std::path::Path;

use reins_model::{PromptSource, Record};

use super::files::{self, FileDetail};
use super::fold::Story;
use super::turn::Turn;
use crate::{Error, Result, RunDir, Runs};

/// The turns of a repository's runs. They start as outlines, from the logs alone.
pub struct Prompts {
    runs: HashMap<String, RunDir>,
    /// Oldest first.
    pub turns: Vec<Turn>,
    /// A sentence for each run of which [`Prompts::fill`] could not read everything.
    pub damage: Vec<String>,
}

impl Prompts {
    /// Numbers the prompts of these runs by the time when each began.
    pub fn of(runs: Vec<RunDir>) -> Self {
        let mut turns = Vec::new();
        for run in &runs {
            let mut story = Story::default();
            // Damage is reported when the run's turns are filled.
            read(run, &mut story, 0).ok();
            if story.turns.is_empty() {
                // The journal can be shown and undone without the log.
                let start =
                    Record { time: run.info.started, ..Record::note("", &run.info.command) };
                story.turns.push(Turn::new(&start, PromptSource::Start));
            }
            turns.extend(story.turns.into_iter().map(|turn| Turn { run: run.id().into(), ..turn }));
        }
        // A run's own turns keep their order, even if the clock was set back.
        for index in 1..turns.len() {
            if turns[index].run == turns[index - 1].run {
                turns[index].time = turns[index].time.max(turns[index - 1].time);
            }
        }
        turns.sort_by_key(|turn| turn.time);
        for (number, turn) in (1..).zip(turns.iter_mut().filter(|turn| turn.is_prompt())) {
            turn.number = Some(number);
        }
        let runs = runs.into_iter().map(|run| (run.id().to_owned(), run)).collect();
        Self { runs, turns, damage: Vec::new() }
    }

    /// The run that a turn is of.
    pub fn run_of(&self, turn: &Turn) -> &RunDir {
        &self.runs[&turn.run]
    }

    /// Keeps the turns of the runs that `is_wanted` accepts. Their numbers stay.
    pub fn retain_runs(&mut self, is_wanted: impl Fn(&RunDir) -> bool) {
        self.turns.retain(|turn| is_wanted(&self.runs[&turn.run]));
    }

    /// Keeps only the prompt with this number.
    pub fn retain_number(&mut self, number: usize) -> Result<()> {
        self.turns.retain(|turn| turn.number == Some(number));
        if self.turns.is_empty() { Err(Error::NoSuchPrompt(number)) } else { Ok(()) }
    }

    /// Keeps the latest `count` prompts, or runs without any. Returns the turns before those.
    pub fn retain_latest(&mut self, count: usize) -> Vec<Turn> {
        let starts = self
            .turns
            .iter()
            .enumerate()
            .filter(|(_, turn)| turn.is_prompt() || turn.is_whole_run());
        let dropped = starts.rev().nth(count).map_or(0, |(index, _)| index + 1);
        self.turns.drain(..dropped).collect()
    }

    /// Gives the turns their details and files, and drops those that have nothing to tell.
    pub fn fill(&mut self, detail: FileDetail) {
        let mut by_run: HashMap<String, Vec<&mut Turn>> = HashMap::new();
        for turn in &mut self.turns {
            by_run.entry(turn.run.clone()).or_default().push(turn);
        }
        for (id, mut turns) in by_run {
            let run = &self.runs[&id];
            let outcomes = [add_details(run, &mut turns), files::add(run, &mut turns, detail)];
            for error in outcomes.into_iter().filter_map(Result::err) {
                self.damage.push(format!("run {}: {error}", run.title()));
            }
        }
        self.turns.retain(|turn| turn.is_prompt() || turn.has_work || turn.has_changes());
    }
}

impl Runs {
    /// The turns of the repository that holds `directory`.
    pub fn prompts(&self, directory: &Path) -> Prompts {
        let mut prompts = Prompts::of(self.unconfined().of_repository(directory));
        prompts.retain_runs(|run| self.reveals(run));
        prompts
    }

    /// The turns of one run, with the numbers that they have in its repository.
    pub fn prompts_of(&self, run: &RunDir) -> Prompts {
        let mut prompts = self.prompts_beside(run);
        prompts.retain_runs(|each| each.id() == run.id());
        prompts
    }

    /// The turns of a run, and of the other runs of its repository.
    pub fn prompts_beside(&self, run: &RunDir) -> Prompts {
        let is_gone = !run.base().exists();
        let folder = run.original_repository().filter(|_| is_gone).unwrap_or(run.base());
        let mut runs = self.unconfined().of_repository(folder);
        runs.retain(|other| other.id() != run.id());
        runs.push(run.clone());
        let mut prompts = Prompts::of(runs);
        prompts.retain_runs(|each| each.id() == run.id() || self.reveals(each));
        prompts
    }
}

/// Reads all that can be read. An error names the first damage.
fn read(run: &RunDir, story: &mut Story, offset: u64) -> Result<()> {
    let mut log = run.log()?;
    log.seek(offset)?;
    let outcome = story.read(&mut log, u64::MAX);
    if outcome.is_err() {
        story.read(&mut log.skipping_damage(), u64::MAX)?;
    }
    Ok(outcome?)
}

fn add_details(run: &RunDir, turns: &mut [&mut Turn]) -> Result<()> {
    let detailed = turns[0].seq..turns[turns.len() - 1].seq + 1;
    let mut story = Story { detailed, ..Story::default() };
    let outcome = read(run, &mut story, turns[0].offset);
    for detailed in story.turns {
        if let Ok(index) = turns.binary_search_by_key(&detailed.seq, |turn| turn.seq) {
            let turn = &mut *turns[index];
            let Turn { number, has_work, .. } = *turn;
            *turn = Turn { number, has_work, run: run.id().into(), ..detailed };
        }
    }
    outcome
}
