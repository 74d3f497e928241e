//! Keeps an undo from taking back the steps that may be a person's work.
//!
//! Without such a step, what it did is someone else's edit, and is kept like any other.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use reins_git::is_refresh;
use reins_git::layout::dot_git_of;

use super::difference::{Difference, is_within};
use super::planner::Plan;
use super::scope::Selected;
use crate::journal::{Entry, State, Step, Timeline};
use crate::saved::ContentReader;

const MAY_BE_YOURS: &str =
    "it changed while a container ran, and that may be your edit; --force takes it back";

/// Removes the uncertain steps from `back_to` on, with their results, and returns them.
pub fn leave_out<'a>(
    selected: &mut Selected<'a>,
    back_to: usize,
    timeline: &Timeline,
) -> Vec<&'a Step> {
    let mut forced = timeline.undos_over(back_to..usize::MAX);
    forced.retain(|undo| undo.request.is_forced);
    let mut steps = Vec::new();
    let mut records = HashSet::new();
    selected.retain(|&(position, entry)| match entry {
        Entry::Change { seq, step, is_uncertain: true }
            if position >= back_to && !timeline.is_undone(&forced, position, step) =>
        {
            steps.push(step);
            records.insert(*seq);
            false
        }
        // The steps that are journalled after a kill share one record.
        Entry::Change { seq, .. } => {
            records.remove(seq);
            true
        }
        Entry::Written { of, .. } | Entry::Folder { of, .. } => !records.contains(of),
        _ => true,
    });
    steps
}

/// Makes the plan say which names keep what these steps did.
pub fn name(steps: &[&Step], plan: &mut Plan, contents: &mut ContentReader) {
    let mut names = lasting_names(steps, contents);
    names.retain(|name| plan.paths.is_empty() || is_within(name, &plan.paths));
    if names.is_empty() {
        return;
    }
    for difference in &mut plan.differences {
        if !names.remove(difference.path.as_path()) {
            continue;
        }
        if difference.obstacle.is_some() {
            difference.obstacle = Some(MAY_BE_YOURS.into());
        } else {
            difference.remark = Some(MAY_BE_YOURS.into());
        }
    }
    let mut names = Vec::from_iter(names);
    names.dedup_by(|inner, outer| inner.starts_with(*outer));
    plan.differences.extend(names.into_iter().map(|name| Difference::conflict(name, MAY_BE_YOURS)));
    plan.differences.sort_by(|a, b| a.path.cmp(&b.path));
}

/// The names that still differ from what the first of these steps found. `.git` stands for its files.
fn lasting_names<'a>(steps: &[&'a Step], contents: &mut ContentReader) -> BTreeSet<&'a Path> {
    let mut first_states = BTreeMap::new();
    for &step in steps.iter().filter(|step| !is_refresh(step.path())) {
        first_states.entry(step.path()).or_insert(step.was());
    }
    first_states.retain(|path, was| !is_as_it_was(path, *was, contents));
    first_states.into_keys().map(|path| dot_git_of(path).unwrap_or(path)).collect()
}

fn is_as_it_was(path: &Path, was: Option<&State>, contents: &mut ContentReader) -> bool {
    let Ok(now) = contents.disk.state_at(path) else { return false };
    was.map(|was| was.mode) == now.as_ref().map(|now| now.mode)
        && contents.are_same_or_absent(was, now.as_ref()).unwrap_or(false)
}
