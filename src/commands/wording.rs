//! Phrases that `show`, `diff`, `undo` and `apply` share.

use std::path::PathBuf;

use anyhow::Result;
use reins_model::text::shortened;
use reins_store::{
    FileGroup, FileGroups, RefMove, RunDir, Turn, TurnFile, UndoState, Undone, some_of,
};

use super::options::chosen_paths;
use crate::output::{counted, say};

/// How many prompts are listed, unless the user says otherwise.
pub const DEFAULT_PROMPTS: usize = 200;
const MAX_NAMED_FILES: usize = 6;
const MAX_LABEL_BYTES: usize = 70;

/// Says that some prompts are not listed, if that is so.
pub fn earlier_prompts(turns: &[Turn]) -> Option<String> {
    let count = count_prompts(turns);
    (count > 0).then(|| format!("({count} earlier; --limit lists more)"))
}

/// A run without prompts counts as one.
pub fn count_prompts(turns: &[Turn]) -> usize {
    turns.iter().filter(|turn| turn.number.is_some() || turn.is_whole_run()).count()
}

/// `prompt 3, "Add tests"`.
pub fn prompt(turn: &Turn) -> String {
    let label = label(&turn.title());
    match turn.number {
        Some(number) => format!("prompt {number}, \"{label}\""),
        None => format!("\"{label}\""),
    }
}

/// A prompt or a command, short enough for a row.
pub fn label(text: &str) -> String {
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    shortened(&words, MAX_LABEL_BYTES).into_owned()
}

pub fn state(state: UndoState) -> Option<&'static str> {
    match state {
        UndoState::Standing => None,
        UndoState::PartlyUndone => Some("partly taken back"),
        UndoState::Undone => Some("undone"),
    }
}

pub fn file(file: &TurnFile) -> String {
    match &file.old_path {
        Some(old) => format!("{old} => {}", file.path),
        None => file.path.clone(),
    }
}

/// Refs are told one by one, so the rest of git's files need only a word.
pub fn git_files(refs: &[RefMove]) -> &'static str {
    if refs.is_empty() { "git's index or other files" } else { "git's refs" }
}

pub fn build_output(count: usize, places: &str) -> String {
    format!("{} of build output or ignored, in {places}", counted(count, "file"))
}

/// Names the first few of the files that an undo or an apply changed, and counts the rest.
pub fn files(run: &RunDir, report: &Undone) -> String {
    let changed = &report.restored;
    let mut groups = FileGroups::of_all(run, changed);
    let mut source = Vec::new();
    let mut output = Vec::new();
    let mut changes_git = false;
    for difference in changed.iter().filter(|difference| !difference.is_directory()) {
        match groups.of(difference) {
            FileGroup::Source => source.push(run.name_of(&difference.path)),
            FileGroup::Output => output.push(&*difference.path),
            FileGroup::Git => changes_git = true,
        }
    }
    let mut parts = Vec::new();
    if !source.is_empty() {
        parts.push(some_of(&source, MAX_NAMED_FILES));
    }
    if !output.is_empty() {
        parts.push(build_output(output.len(), &groups.places(output)));
    }
    if changes_git {
        parts.push(git_files(&report.refs).into());
    }
    if parts.is_empty() { counted(changed.len(), "folder") } else { parts.join("; ") }
}

/// Names the chosen paths at which nothing was done, since they may be mistyped.
pub fn say_unmatched(paths: &[PathBuf], report: &Undone, run: &RunDir) -> Result<()> {
    let restored = report.restored.iter().map(|difference| &difference.path);
    let reported = Vec::from_iter(restored.chain(report.left.iter().map(|(path, _)| path)));
    for path in paths {
        let spellings = chosen_paths(std::slice::from_ref(path))?;
        if !reported.iter().any(|name| spellings.iter().any(|path| name.starts_with(path))) {
            say(format!("found no change at {}", run.name_of(&spellings[0])));
        }
    }
    Ok(())
}
