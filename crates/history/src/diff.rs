//! Differences as text.

use std::io::{self, Read, Write};
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::disk::Disk;
use crate::journal::{Content, State};
use crate::{Difference, History, contents};

/// Larger files are treated as binary.
const LARGEST: u64 = 16 << 20;

/// How one file's content differs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileDiff {
    /// The hunks of a unified diff.
    pub hunks: Vec<u8>,
    /// How many lines were added.
    pub added: usize,
    /// How many lines were removed.
    pub removed: usize,
    /// Why there are no hunks, though the content differs.
    pub obstacle: Option<&'static str>,
    /// The modes before and after, with their type bits.
    pub modes: (Option<u32>, Option<u32>),
}

/// Compares two contents.
pub fn unified(old: &[u8], new: &[u8]) -> FileDiff {
    let mut diff = FileDiff::default();
    if [old, new].iter().any(|content| content.iter().take(8000).any(|&byte| byte == 0)) {
        return FileDiff { obstacle: (old != new).then_some("binary"), ..diff };
    }
    let [old, new] = [old, new]
        .map(|content| content.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let lines = TextDiff::configure().timeout(Duration::from_secs(2)).diff_slices(&old, &new);
    for hunk in lines.unified_diff().iter_hunks() {
        let _ = writeln!(diff.hunks, "{}", hunk.header());
        for change in hunk.iter_changes() {
            diff.added += usize::from(change.tag() == ChangeTag::Insert);
            diff.removed += usize::from(change.tag() == ChangeTag::Delete);
            let _ = write!(diff.hunks, "{}", change.tag());
            diff.hunks.extend_from_slice(change.value());
            if !change.value().ends_with(b"\n") {
                diff.hunks.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }
    diff
}

impl History {
    /// Compares a file as it was with how it is.
    pub fn diff(&self, difference: &Difference) -> io::Result<FileDiff> {
        diff_in(&self.folder, difference)
    }
}

/// Compares a file's two states, whose saved contents are in `folder`.
pub fn diff_in(folder: &std::path::Path, difference: &Difference) -> io::Result<FileDiff> {
    let mut disk = Disk::unlocking();
    let mut read = |state: &Option<State>| -> io::Result<Result<Vec<u8>, &'static str>> {
        let content = match state.as_ref().map(|state| &state.content) {
            None | Some(Content::Untouched) => return Ok(Ok(Vec::new())),
            Some(Content::Target(target)) => return Ok(Ok(target.0.clone())),
            Some(content) => contents::open(folder, content, &mut disk)?,
        };
        let mut bytes = Vec::new();
        Ok(match content {
            None => Err("not saved"),
            Some(content) if content.limit() > LARGEST => Err("too large to compare"),
            Some(mut content) => content.read_to_end(&mut bytes).map(|_| Ok(bytes))?,
        })
    };
    let diff = match (read(&difference.then)?, read(&difference.now)?) {
        (Ok(old), Ok(new)) => unified(&old, &new),
        (Err(obstacle), _) | (_, Err(obstacle)) => {
            FileDiff { obstacle: Some(obstacle), ..FileDiff::default() }
        }
    };
    let mode = |state: &Option<State>| state.as_ref().map(|state| state.mode);
    Ok(FileDiff { modes: (mode(&difference.then), mode(&difference.now)), ..diff })
}
