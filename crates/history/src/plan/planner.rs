//! Decides everything that an undo will do, before anything is changed.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::compare::{Comparison, Lineage, Origin};
use super::difference::Difference;
use super::draft::{Draft, is_chosen};
use super::git::{self, RefMove, Repositories};
use super::merge::{self, Purpose};
use super::only_copies::OnlyCopies;
use crate::journal::Identity;

#[derive(Default)]
pub struct Plan {
    /// Parents come first.
    pub differences: Vec<Difference>,
    /// For each file that had several names, one of them that will lead to it.
    pub anchors: HashMap<Identity, PathBuf>,
    pub refs: Vec<RefMove>,
    /// Sentences about what undo cannot reach.
    pub notes: Vec<String>,
    /// The chosen paths, with those that must go back together with them.
    pub paths: Vec<PathBuf>,
}

pub struct Options<'a> {
    /// Only what is at or under these, if there are any.
    pub paths: &'a [PathBuf],
    pub purpose: Purpose,
    /// Names whose steps may be missing from a damaged journal.
    pub doubtful: &'a HashSet<PathBuf>,
    pub workspace: Option<&'a Path>,
    /// Whether later prompts stay, with the files that they put into this one's folders.
    pub is_one_checkpoint: bool,
}

pub fn plan_diff(mut comparison: Comparison<'_>, paths: &[PathBuf]) -> io::Result<Plan> {
    let mut differences = Vec::new();
    let mut lineages = comparison.lineages(paths)?;
    while let Some(lineage) = pop_and_shrink(&mut lineages) {
        differences.extend(merge::resolve(&lineage, Purpose::Diff, &mut comparison.contents)?);
    }
    differences.retain(|difference| is_chosen(difference, paths));
    differences.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    let refs = git::ref_moves_by_run(&differences, &mut comparison);
    Ok(Plan { differences, refs, ..Plan::default() })
}

pub fn plan_undo(mut comparison: Comparison<'_>, options: &Options<'_>) -> io::Result<Plan> {
    let is_forced = options.purpose == Purpose::ForcedUndo;
    let mut draft = Draft::default();
    let mut only_copies = OnlyCopies::new(options.workspace, !is_forced);
    // Every name is looked at, since one may depend on another that was not chosen.
    let lineages = comparison.lineages(&[])?;
    let (mut repositories, mut files) = Repositories::split(lineages, &mut comparison, &mut draft)?;
    let mut edited = HashSet::new();
    while let Some(lineage) = pop_and_shrink(&mut files) {
        if lineage.origin == Origin::InheritedAndEdited && !is_forced {
            edited.insert(lineage.path.clone());
        }
        plan_file(&lineage, options, &mut comparison, &mut draft, &mut only_copies)?;
    }

    draft.differences.reverse();
    only_copies.note_originals(&mut comparison)?;

    let paths = git::with_whole_repositories(draft.with_old_names(options.paths));
    if !is_forced {
        draft.block_doubtful(options.doubtful);
        draft.block_half_moves(&paths);
    }
    draft.keep_sources(&edited, &paths);
    repositories.choose(&paths, &mut comparison, &mut only_copies, &mut draft)?;
    // What stays in git depends on what no file will hold.
    only_copies.keep_files(&mut draft, &paths, &mut comparison)?;
    repositories.plan(&mut comparison, &mut only_copies, &mut draft)?;
    if !is_forced {
        draft.block_doubtful(options.doubtful);
    }
    draft.keep_sources(&edited, &paths);
    draft.differences.sort_by_cached_key(|difference| difference.path.clone());

    let mut anchors = std::mem::take(&mut comparison.anchors);
    if !anchors.is_empty() {
        let is_unrestored = |d: &&Difference| d.obstacle.is_some() || !is_chosen(d, &paths);
        let unrestored = draft.differences.iter().filter(is_unrestored);
        let unrestored: HashSet<_> = unrestored.map(|difference| &difference.path).collect();
        anchors.retain(|_, path| !unrestored.contains(path));
    }
    draft.differences.retain(|difference| is_chosen(difference, &paths));
    draft.keep_folders();
    let Draft { differences, notes, .. } = draft;
    let refs = git::ref_moves(&differences, &mut comparison.contents);
    Ok(Plan { differences, anchors, refs, notes, paths })
}

/// Gives the memory back as it goes, since a large plan takes as much again.
fn pop_and_shrink(lineages: &mut Vec<Lineage>) -> Option<Lineage> {
    if lineages.len().is_multiple_of(1024) {
        lineages.shrink_to_fit();
    }
    lineages.pop()
}

fn plan_file(
    lineage: &Lineage,
    options: &Options<'_>,
    comparison: &mut Comparison<'_>,
    draft: &mut Draft,
    only_copies: &mut OnlyCopies,
) -> io::Result<()> {
    let difference = if options.is_one_checkpoint && lineage.is_added_by_others() {
        None
    } else {
        merge::resolve(lineage, options.purpose, &mut comparison.contents)?
    };
    let result = match &difference {
        Some(difference) if difference.obstacle.is_none() => difference.then.as_ref(),
        _ => lineage.now.as_ref(),
    };
    if !lineage.edits.is_empty() {
        only_copies.note_edited(lineage, result);
        if result.is_some() {
            draft.staying.push(lineage.path.clone());
        }
    }
    draft.differences.extend(difference);
    Ok(())
}
