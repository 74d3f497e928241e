//! Released routes that the page no longer uses, since they have no paging.

use std::collections::BTreeMap;

use reins_audit::text;
use reins_store::{ChangesKind, FileDiff, Moment, RunDir};
use serde::Serialize;

use super::board::{Board, RunSummary};
use super::files::{Group, word_for};
use super::overview::{Counts, Overview, Totals};
use super::processes::Process;
use super::reply::Result;
use super::request::PathKey;
use crate::Question;

const MAX_RUNS: usize = 200;
const MAX_FILES: usize = 1000;
const MAX_PROCESSES: usize = 2000;
const MAX_DIFF_BYTES: usize = 200_000;

#[derive(Serialize)]
pub struct State {
    runs: Vec<RunSummary>,
    questions: Vec<Vec<Question>>,
}

pub fn state(board: &mut Board) -> State {
    board.refresh();
    let questions = board.question_groups().into_iter().map(|group| group.questions).collect();
    State { runs: board.newest(MAX_RUNS), questions }
}

#[derive(Serialize)]
pub struct WholeOverview<'a> {
    #[serde(flatten)]
    totals: &'a Totals,
    hosts: BTreeMap<&'a str, Counts>,
    processes: Vec<&'a Process>,
}

pub fn overview(overview: &Overview) -> WholeOverview<'_> {
    WholeOverview {
        totals: &overview.totals,
        hosts: overview.hosts.iter().map(|(name, host)| (name.as_str(), host.counts)).collect(),
        processes: overview.processes.all.iter().take(MAX_PROCESSES).collect(),
    }
}

#[derive(Default, Serialize)]
pub struct ChangeList {
    files: Vec<ChangedFile>,
    total: usize,
    /// How many folders and files of git's own there are besides.
    others: usize,
    staged: bool,
    collected: bool,
}

#[derive(Serialize)]
struct ChangedFile {
    path: String,
    key: PathKey,
    outcome: &'static str,
    conflict: bool,
}

pub fn changes(run: &RunDir) -> Result<ChangeList> {
    let changes = run.changes()?;
    if changes.kind() == ChangesKind::Collected {
        return Ok(ChangeList { collected: true, ..ChangeList::default() });
    }
    let mut files = changes.differences(Moment::Start, &[])?;
    let others = files.extract_if(.., |file| file.is_directory() || file.is_gits_own()).count();
    files.sort_by_cached_key(|file| Group::of(file, run));
    let listed = files.iter().take(MAX_FILES).map(|file| ChangedFile {
        path: text::of_path(&file.path).into_owned(),
        key: file.path.as_path().into(),
        outcome: word_for(file.outcome),
        conflict: file.is_conflict,
    });
    Ok(ChangeList {
        files: listed.collect(),
        total: files.len(),
        others,
        staged: changes.kind() == ChangesKind::Staged,
        collected: false,
    })
}

#[derive(Serialize)]
pub struct Hunks {
    hunks: String,
    obstacle: Option<&'static str>,
    /// Whether the middle has been left out.
    is_cut: bool,
}

pub fn diff(run: &RunDir, file: PathKey) -> Result<Hunks> {
    let changes = run.changes()?;
    let differences = changes.differences(Moment::Start, std::slice::from_ref(&file.0))?;
    let diff = match differences.iter().find(|difference| difference.path == file.0) {
        Some(difference) => changes.diff(difference)?,
        None => FileDiff::default(),
    };
    let hunks = text::shown_lines(&diff.hunks);
    Ok(Hunks {
        hunks: text::shortened(&hunks, MAX_DIFF_BYTES).into_owned(),
        obstacle: diff.obstacle,
        is_cut: hunks.len() > MAX_DIFF_BYTES,
    })
}
