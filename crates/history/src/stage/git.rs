//! Applies a stage's changes to repositories that someone may have used meanwhile.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use reins_git::index::Index;
use reins_git::layout::{common_dir, part_of};
use reins_git::{MAX_FILE_SIZE, ObjectFormat, Part, reflog, refs};

use super::folder::Stage;
use crate::journal::{Content, State};
use crate::plan::{Difference, Outcome, read_index};
use crate::saved::ContentReader;

/// A SHA-256 in hex, and a line end.
const MAX_REF_SIZE: u64 = 65;

/// Leaves out what is no real conflict, and what would damage a repository. In these differences
/// `then` is the real file and `now` the staged one.
pub fn reconcile(stage: &Stage, differences: &mut Vec<Difference>, contents: &mut ContentReader) {
    let removed = differences.iter().filter(|difference| difference.outcome == Outcome::Removed);
    let removed: HashSet<PathBuf> = removed.map(|difference| difference.path.clone()).collect();
    let has_git_work = differences.iter().any(|d| d.is_gits_own() && !d.path.ends_with("index"));
    let mut kept = Vec::new();
    for mut difference in std::mem::take(differences) {
        let part = part_of(&difference.path).filter(|(git_dir, _)| !removed.contains(*git_dir));
        match part.map(|(git_dir, part)| (git_dir.to_owned(), part)) {
            // Someone's new commit may need an object that the stage has pruned.
            Some((_, Part::Objects)) if difference.outcome != Outcome::Added => continue,
            Some((_, Part::Objects)) => difference.is_conflict = false,
            Some((_, Part::Scratch)) if difference.is_conflict => continue,
            Some((git_dir, Part::Index)) if difference.is_conflict => {
                difference.is_conflict = false;
                match merge_index(&git_dir, &difference, stage.index_at_start(&git_dir), contents) {
                    Some(None) => continue,
                    Some(Some(merged)) => difference.now = Some(merged),
                    // Without the old index, only a mere refresh in the stage can be told.
                    None if !has_git_work => continue,
                    None => {}
                }
            }
            _ => {}
        }
        kept.push(difference);
    }
    *differences = kept;
}

/// A branch or its log is no conflict while the branch has the value that it had at the start, as
/// after `git gc`, or a commit on another branch. The stage's entries are added to the real log.
pub fn excuse_unmoved_refs(
    stage: &Stage,
    differences: &mut [Difference],
    contents: &mut ContentReader,
) -> io::Result<()> {
    let mut branches = HashMap::new();
    for difference in differences.iter_mut().filter(|difference| difference.is_conflict) {
        let Some((git_dir, part)) = part_of(&difference.path) else { continue };
        let inner = difference.path.strip_prefix(git_dir).unwrap_or(&difference.path);
        let name = inner.strip_prefix("logs").unwrap_or(inner);
        let read = || Some((stage.branches_at_start(git_dir)?, refs::read_all(git_dir)));
        let Some((at_start, now)) = branches.entry(git_dir.to_owned()).or_insert_with(read) else {
            continue;
        };
        let is_branch = name.starts_with("refs/heads") || name == Path::new("HEAD");
        if !is_branch || at_start.get(name) != now.get(name) {
            continue;
        }
        if let (Part::Logs, Some(real), Some(staged)) = (part, &difference.then, &difference.now) {
            let mut read =
                |state| contents.read(state, MAX_FILE_SIZE).map(Option::unwrap_or_default);
            let text = reflog::merged(&read(real)?, &read(staged)?);
            difference.now = Some(State::of_bytes(text, Some(real)));
        }
        difference.is_conflict = false;
    }
    Ok(())
}

/// `None` if it cannot be merged, and `Some(None)` if the stage changed no entry.
fn merge_index(
    git_dir: &Path,
    difference: &Difference,
    at_start: Option<Vec<u8>>,
    contents: &mut ContentReader,
) -> Option<Option<State>> {
    let config = std::fs::read(common_dir(git_dir).join("config")).unwrap_or_default();
    let format = ObjectFormat::from_config(&config);
    let (base, _) = Index::parse(&at_start?, format)?;
    let (real, _) = read_index(difference.then.as_ref(), format, contents)?;
    let (mut merged, _) = read_index(difference.now.as_ref(), format, contents)?;
    merged.carry_over(&base, &real);
    if merged == real {
        return Some(None);
    }
    Some(Some(State::of_bytes(merged.to_bytes(format), difference.then.as_ref())))
}

/// For a forced apply: where someone has moved a ref that the stage moved too, the repository's
/// refs and logs stay as they are. The stage's commits still arrive as objects, and its files are
/// staged in the index, from where a merge can set them aside.
pub fn spare_moved_refs(differences: &mut Vec<Difference>) {
    let mut spared = HashSet::new();
    for difference in differences.iter().filter(|difference| difference.is_conflict) {
        if let Some((git_dir, Part::Refs | Part::Logs)) = part_of(&difference.path) {
            spared.insert(git_dir.to_owned());
        }
    }
    if spared.is_empty() {
        return;
    }
    let branches = Vec::from_iter(differences.iter().filter_map(unmoved_branch));
    differences.retain(|difference| {
        let part = part_of(&difference.path).filter(|(git_dir, _)| spared.contains(*git_dir));
        let is_new_ref =
            difference.outcome == Outcome::Added && !difference.path.ends_with("packed-refs");
        match part {
            Some((_, Part::Refs | Part::Logs)) => {
                is_new_ref && !difference.is_conflict && !shadows_packed_ref(&difference.path)
            }
            Some((_, Part::Operation)) => false,
            _ => true,
        }
    });
    for git_dir in spared {
        let why = "someone else has moved its refs since the stage began, so they stay";
        differences.push(Difference::conflict(&git_dir.join("HEAD"), why));
    }
    differences.extend(branches);
}

/// Says where the stage's commits are, for a branch that both it and someone else have moved.
fn unmoved_branch(difference: &Difference) -> Option<Difference> {
    let (git_dir, _) = part_of(&difference.path).filter(|_| difference.is_conflict)?;
    let staged = difference.now.as_ref().filter(|staged| staged.is_file())?;
    let Content::Live(file) = &staged.content else { return None };
    if !difference.path.starts_with(git_dir.join("refs/heads")) || staged.size > Some(MAX_REF_SIZE)
    {
        return None;
    }
    let commit = std::fs::read_to_string(file).ok()?;
    let why = format!("`git merge --autostash {}` brings in the stage's commits", commit.trim());
    let is_commit = commit.trim().bytes().all(|byte| byte.is_ascii_hexdigit());
    is_commit.then(|| Difference::conflict(&difference.path, why))
}

/// Whether a new ref file would hide a value in `packed-refs`.
pub fn shadows_packed_ref(path: &Path) -> bool {
    let Some((git_dir, _)) = part_of(path) else { return false };
    refs::read_packed(git_dir).contains_key(path.strip_prefix(git_dir).unwrap_or(path))
}
