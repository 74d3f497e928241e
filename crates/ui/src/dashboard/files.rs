//! The files that a run or one of its prompts changed, source first.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use reins_store::{Changes, Difference, FileGroup, FileGroups, Moment, Outcome, Prompts, RunDir};
use reins_sys::LogError;
use serde::Serialize;

use super::reply::{Failure, Result};
use super::request::{Page, PathKey, Query};

const FILES_PER_PAGE: usize = 100;
/// After this, files are listed without their counts of lines.
const COUNTING_BUDGET: Duration = Duration::from_secs(2);

fn group_named(name: &str) -> Option<FileGroup> {
    match name {
        "source" => Some(FileGroup::Source),
        "output" => Some(FileGroup::Output),
        "git" => Some(FileGroup::Git),
        _ => None,
    }
}

#[derive(Serialize)]
pub struct Files {
    #[serde(flatten)]
    page: Page<File>,
    /// The group that the page is of.
    group: FileGroup,
    /// How many files of each group match the search.
    groups: BTreeMap<FileGroup, usize>,
    /// The text of the prompt that the query names.
    prompt: Option<String>,
    /// Sentences about changes that may be missing.
    damage: Vec<String>,
}

#[derive(Serialize)]
struct File {
    key: PathKey,
    path: String,
    old_key: Option<PathKey>,
    old_path: Option<String>,
    outcome: &'static str,
    conflict: bool,
    #[serde(flatten)]
    statistics: Option<Statistics>,
}

#[derive(Serialize)]
struct Statistics {
    added: usize,
    removed: usize,
    /// The size of its diff.
    bytes: usize,
    old_mode: Option<u32>,
    new_mode: Option<u32>,
    /// Why its lines cannot be compared.
    obstacle: Option<&'static str>,
}

/// The changes of the query's `prompt`, or else of the whole run.
#[derive(Default)]
pub struct Selection {
    pub differences: Vec<Difference>,
    prompt: Option<String>,
    damage: Vec<String>,
}

impl Selection {
    /// If there are `paths`, the differences of other files may be left out.
    pub fn read(run: &RunDir, changes: &Changes, query: &Query, paths: &[PathBuf]) -> Result<Self> {
        if let Some(seq) = query.value("prompt")? {
            let (seq, label) = checkpoint(run, changes, seq)?;
            let listing = changes.listing(Moment::Checkpoint(seq), paths, |_| true)?;
            return Ok(Self {
                differences: listing.differences,
                prompt: Some(label),
                damage: listing.damage,
            });
        }
        let listing = changes.listing(Moment::Start, paths, |_| true)?;
        Ok(Self { differences: listing.differences, prompt: None, damage: listing.damage })
    }
}

/// The checkpoint and the text of the prompt that the record `seq` belongs to.
pub fn checkpoint(run: &RunDir, changes: &Changes, seq: u64) -> Result<(u64, String)> {
    let missing = || Failure::not_found(format!("no prompt at record {seq} changed a file"));
    let prompts = Prompts::of(vec![run.clone()]);
    let turn = prompts.turns.iter().find(|turn| turn.contains(seq)).ok_or_else(missing)?;
    Ok((changes.checkpoint_in(turn.seq..=turn.last_seq)?.ok_or_else(missing)?, turn.title()))
}

pub fn list(run: &RunDir, query: &Query) -> Result<Files> {
    let changes = run.changes()?;
    let selection = Selection::read(run, &changes, query, &[])?;
    let search = query.search();
    // A whole name is what a link from the story gives, and means that file alone.
    let is_named = |file: &Difference| run.name_of(&file.path) == query.text("search");
    let has_exact_match = selection.differences.iter().any(is_named);
    let matches =
        |name: &str| if has_exact_match { name == query.text("search") } else { search(name) };
    let mut file_groups = FileGroups::of_all(run, &selection.differences);
    let mut by_group: BTreeMap<FileGroup, Vec<&Difference>> = BTreeMap::new();
    for difference in &selection.differences {
        let mut names = difference.renamed_from().into_iter().chain([&*difference.path]);
        if names.any(|path| matches(&run.name_of(path))) {
            by_group.entry(file_groups.of(difference)).or_default().push(difference);
        }
    }
    let groups = BTreeMap::from_iter(by_group.iter().map(|(group, files)| (*group, files.len())));
    let wanted = group_named(query.text("group")).filter(|group| groups.contains_key(group));
    // An undo leaves git's objects behind, and they are no reason to say that a file differs.
    let first = groups.keys().copied().find(|group| *group != FileGroup::Git);
    let group = wanted.or(first).unwrap_or(FileGroup::Source);

    let started = Instant::now();
    let page = Page::of(by_group.remove(&group).unwrap_or_default(), FILES_PER_PAGE, query)?;
    let page = page.map(|difference| {
        let mut file = File::new(difference, run);
        if started.elapsed() < COUNTING_BUDGET {
            file.statistics = Statistics::of(difference, &changes);
        }
        file
    });
    Ok(Files { page, group, groups, prompt: selection.prompt, damage: selection.damage })
}

impl File {
    fn new(difference: &Difference, run: &RunDir) -> Self {
        let old_path = difference.renamed_from();
        Self {
            key: difference.path.as_path().into(),
            path: run.name_of(&difference.path),
            old_key: old_path.map(Into::into),
            old_path: old_path.map(|path| run.name_of(path)),
            outcome: if old_path.is_some() { "renamed" } else { word_for(difference.outcome) },
            conflict: difference.is_conflict,
            statistics: None,
        }
    }
}

impl Statistics {
    fn of(difference: &Difference, changes: &Changes) -> Option<Self> {
        let diff = changes.diff(difference).log_error("count a file's changed lines")?;
        let (old_mode, new_mode) = diff.modes;
        Some(Self {
            added: diff.added,
            removed: diff.removed,
            bytes: diff.hunks.len(),
            old_mode,
            new_mode,
            obstacle: diff.obstacle,
        })
    }
}

pub fn word_for(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Added => "added",
        Outcome::Removed => "removed",
        Outcome::Modified => "modified",
        Outcome::Touched => "touched",
    }
}
