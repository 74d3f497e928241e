//! Differences as text.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::difference::{Difference, Outcome};
use crate::journal::{Content, State};
use crate::saved::{ContentReader, is_text};

/// Larger files are not compared by lines.
const MAX_COMPARED_SIZE: u64 = 16 << 20;
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);
const BINARY: &str = "binary";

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

impl FileDiff {
    /// Whether the contents differ, and one of them is not text.
    pub fn is_binary(&self) -> bool {
        self.obstacle == Some(BINARY)
    }
}

/// Compares two contents.
pub fn unified(old: &[u8], new: &[u8]) -> FileDiff {
    let mut diff = FileDiff::default();
    if old == new {
        return diff;
    }
    if !is_text(old) || !is_text(new) {
        return FileDiff { obstacle: Some(BINARY), ..diff };
    }
    let old: Vec<_> = old.split_inclusive(|&byte| byte == b'\n').collect();
    let new: Vec<_> = new.split_inclusive(|&byte| byte == b'\n').collect();
    let lines = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&old, &new);
    for hunk in lines.unified_diff().iter_hunks() {
        diff.hunks.extend(format!("{}\n", hunk.header()).as_bytes());
        for change in hunk.iter_changes() {
            diff.added += usize::from(change.tag() == ChangeTag::Insert);
            diff.removed += usize::from(change.tag() == ChangeTag::Delete);
            diff.hunks.extend(change.tag().to_string().as_bytes());
            diff.hunks.extend_from_slice(change.value());
            if !change.value().ends_with(b"\n") {
                diff.hunks.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }
    diff
}

/// Compares a file's two states, whose saved contents are in `folder`, as [`unified`] would.
pub fn diff_by(
    folder: &Path,
    difference: &Difference,
    compare: &dyn Fn(&[u8], &[u8]) -> FileDiff,
) -> io::Result<FileDiff> {
    let mut contents = ContentReader::new(folder);
    let then = difference.then.as_ref();
    let now = difference.now.as_ref();
    let diff = if difference.outcome == Outcome::Touched {
        FileDiff::default()
    } else {
        match (side(then, &mut contents)?, side(now, &mut contents)?) {
            (Side::Text(old), Side::Text(new)) => compare(&old, &new),
            (Side::Unavailable(why), _) | (_, Side::Unavailable(why)) => {
                FileDiff { obstacle: Some(why), ..FileDiff::default() }
            }
        }
    };
    Ok(FileDiff { modes: (then.map(|then| then.mode), now.map(|now| now.mode)), ..diff })
}

enum Side {
    Text(Vec<u8>),
    Unavailable(&'static str),
}

fn side(state: Option<&State>, contents: &mut ContentReader) -> io::Result<Side> {
    let Some(state) = state else { return Ok(Side::Text(Vec::new())) };
    Ok(match &state.content {
        Content::Untouched => Side::Text(Vec::new()),
        Content::Target(target) => Side::Text(target.0.clone()),
        content if content.is_missing() => Side::Unavailable("not saved"),
        _ => match contents.read(state, MAX_COMPARED_SIZE)? {
            Some(bytes) => Side::Text(bytes),
            None => Side::Unavailable("too large to compare"),
        },
    })
}

/// Joins each removed file to the added one that it was moved to, or that has the same content.
/// The pair becomes one difference under the new name; see [`Difference::renamed_from`].
pub fn pair_renames(folder: &Path, differences: &mut Vec<Difference>) -> io::Result<()> {
    let mut contents = ContentReader::new(folder);
    let having = |outcome| {
        let all = differences.iter().enumerate();
        all.filter(move |(_, difference)| {
            difference.outcome == outcome && !difference.is_directory()
        })
    };
    let mut added: HashMap<PathBuf, usize> = having(Outcome::Added)
        .map(|(index, difference)| (difference.path.clone(), index))
        .collect();
    let mut pairs = Vec::new();
    let mut unpaired = Vec::new();
    for (index, removed) in having(Outcome::Removed) {
        match removed.moved_to.as_ref().and_then(|path| added.remove(path)) {
            Some(partner) => pairs.push((index, partner)),
            None => unpaired.push(index),
        }
    }

    // Only files of a size that occurs on both sides are hashed. Empty files are all alike.
    let size = |state: &Option<State>| {
        state.as_ref().filter(|s| s.is_file())?.size.filter(|size| *size > 0)
    };
    let mut removed_by_size: HashMap<u64, Vec<usize>> = HashMap::new();
    for index in unpaired.into_iter().rev() {
        if let Some(size) = size(&differences[index].then) {
            removed_by_size.entry(size).or_default().push(index);
        }
    }
    let mut candidates: Vec<_> = added.into_values().collect();
    candidates.sort();
    let mut removed_by_digest: HashMap<_, Vec<usize>> = HashMap::new();
    let mut hashed_sizes = std::collections::HashSet::new();
    for partner in candidates {
        let (Some(size), Some(now)) = (size(&differences[partner].now), &differences[partner].now)
        else {
            continue;
        };
        for index in removed_by_size.remove(&size).unwrap_or_default() {
            let digest =
                differences[index].then.as_ref().and_then(|then| contents.digest(then).ok()?);
            removed_by_digest.entry(digest).or_default().push(index);
            hashed_sizes.insert(size);
        }
        if hashed_sizes.contains(&size)
            && let Some(digest) = contents.digest(now)?
            && let Some(index) = removed_by_digest.get_mut(&Some(digest)).and_then(Vec::pop)
        {
            pairs.push((index, partner));
        }
    }

    let mut is_paired = vec![false; differences.len()];
    for (index, partner) in pairs {
        let then = differences[index].then.take();
        let is_same = contents.are_same_or_absent(then.as_ref(), differences[partner].now.as_ref());
        differences[partner].outcome =
            if is_same.unwrap_or(false) { Outcome::Touched } else { Outcome::Modified };
        differences[partner].then = then;
        differences[partner].renamed_from = Some(differences[index].path.clone());
        is_paired[index] = true;
    }
    let mut is_paired = is_paired.into_iter();
    differences.retain(|_| is_paired.next() == Some(false));
    Ok(())
}
