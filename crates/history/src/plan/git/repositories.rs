//! Sorts the changed names by repository, and plans each one.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use reins_git::layout::{common_dir, dot_git_of, part_of};
use reins_git::refs::STASH;
use reins_git::{MAX_FILE_SIZE, Part};

use super::discovery::{Age, find_git_dirs, keep_continued};
use super::git_dir::{GitDirPlanner, Shared};
use super::objects::Objects;
use super::{pins, pushes};
use crate::journal::State;
use crate::plan::compare::{Comparison, Lineage};
use crate::plan::difference::{Difference, is_damage, is_within};
use crate::plan::draft::Draft;
use crate::plan::only_copies::OnlyCopies;

/// The changed names inside repositories.
#[derive(Default)]
pub struct Repositories {
    /// By git directory, for those that existed then.
    old: BTreeMap<PathBuf, Vec<Lineage>>,
    /// The git directories that the run made, and nobody went on with. They go like any folder.
    new: Vec<PathBuf>,
    shared: Shared,
}

/// Widens each path that names a ref, a log, an object or the index to its whole repository.
pub fn with_whole_repositories(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    for path in &mut paths {
        let stands_alone = matches!(part_of(path), Some((_, Part::Other | Part::Scratch)));
        if let Some(whole) = dot_git_of(path).filter(|_| !stands_alone) {
            *path = whole.to_owned();
        }
    }
    paths
}

impl Repositories {
    /// Also returns the names that are planned as plain files.
    pub fn split(
        mut lineages: Vec<Lineage>,
        comparison: &mut Comparison<'_>,
        draft: &mut Draft,
    ) -> io::Result<(Self, Vec<Lineage>)> {
        let git_dirs = find_git_dirs(&lineages, comparison)?;
        let continued = keep_continued(&git_dirs, &lineages, comparison, draft)?;
        let is_continued = |path: &Path| path.ancestors().any(|folder| continued.contains(folder));
        let mut repositories = Self::default();
        lineages.retain(|lineage| !is_continued(&lineage.path));
        let old_git_dir_of = |lineage: &Lineage| {
            let nearest =
                lineage.path.ancestors().skip(1).find_map(|above| git_dirs.get_key_value(above));
            nearest.filter(|(_, age)| **age == Age::Old).map(|(git_dir, _)| git_dir)
        };
        for lineage in lineages.extract_if(.., |lineage| old_git_dir_of(lineage).is_some()) {
            if let Some(git_dir) = old_git_dir_of(&lineage) {
                repositories.old.entry(git_dir.clone()).or_default().push(lineage);
            }
        }
        let new =
            git_dirs.into_iter().filter(|(path, age)| *age == Age::New && !is_continued(path));
        repositories.new = new.map(|(git_dir, _)| git_dir).collect();
        repositories.shared.continued = continued;
        Ok((repositories, lineages))
    }

    /// Forgets the repositories that are not among `paths`, which keep what the run made of them.
    pub fn choose(
        &mut self,
        paths: &[PathBuf],
        comparison: &mut Comparison<'_>,
        only_copies: &mut OnlyCopies,
        draft: &mut Draft,
    ) -> io::Result<()> {
        let is_chosen = |files: &[Lineage]| files.iter().any(|file| is_within(&file.path, paths));
        for (git_dir, files) in &self.old {
            let sources = abandoned_values(git_dir, files, is_chosen(files));
            let read = |state| comparison.contents.read(state, MAX_FILE_SIZE).ok()?;
            let mut old = Vec::from_iter(sources.into_iter().filter_map(read));
            if let Some(log) = files.iter().find(|file| file.path == git_dir.join("logs/HEAD")) {
                old.extend(pins::checked_out(git_dir, log, comparison));
            }
            pins::note_dropped_commits(git_dir, old, comparison, only_copies, draft)?;
        }
        self.old.retain(|_, files| is_chosen(files));
        self.new.retain(|git_dir| is_within(git_dir, paths));
        Ok(())
    }

    pub fn plan(
        mut self,
        comparison: &mut Comparison<'_>,
        only_copies: &mut OnlyCopies,
        draft: &mut Draft,
    ) -> io::Result<()> {
        for (git_dir, lineages) in &self.old {
            self.shared.pushes.extend(pushes::pushed_refs(git_dir, lineages, comparison));
            self.shared.bare_remotes.extend(pushes::bare_remotes(git_dir, lineages));
        }
        let mut stores: HashMap<PathBuf, Objects> = HashMap::new();
        for (git_dir, lineages) in self.old {
            let common_dir = common_dir(&git_dir);
            if !stores.contains_key(common_dir) {
                let objects = Objects::new(common_dir, &lineages, comparison)?;
                stores.insert(common_dir.to_owned(), objects);
            }
            let mut planner = GitDirPlanner {
                git_dir: &git_dir,
                common_dir,
                comparison,
                only_copies,
                objects: &stores[common_dir],
                shared: &mut self.shared,
                draft: Draft::default(),
                has_lost_commit: false,
                remarks: Vec::new(),
            };
            match planner.plan(lineages) {
                Ok(()) => adopt_plan(planner, draft)?,
                Err(error) if is_damage(&error) => {
                    draft.differences.push(Difference::conflict(&git_dir, error.to_string()));
                }
                Err(error) => return Err(error),
            }
        }
        for git_dir in &self.new {
            keep_if_only_copy(git_dir, comparison, only_copies, draft)?;
        }
        Ok(())
    }
}

/// Adds the plan for one git directory to the whole, unless that directory must stay as it is.
fn adopt_plan(mut planner: GitDirPlanner<'_, '_>, draft: &mut Draft) -> io::Result<()> {
    if planner.has_lost_commit
        && let Some(top) = pins::work_tree(planner.common_dir, planner.only_copies)
        && planner.only_copies.keep_all_in(&top, draft, planner.comparison)?
    {
        // The refs were planned as if that file went back.
        let why = "it may hold the only copy of work that a file does not get back";
        draft.differences.push(Difference::conflict(planner.git_dir, why));
        draft.staying.push(planner.git_dir.to_owned());
        return Ok(());
    }
    draft.differences.append(&mut planner.draft.differences);
    draft.staying.append(&mut planner.draft.staying);
    draft.notes.append(&mut planner.draft.notes);
    Ok(())
}

/// The versions of refs and of the stash's log that undo does not put back.
fn abandoned_values<'a>(git_dir: &Path, files: &'a [Lineage], goes_back: bool) -> Vec<&'a State> {
    let stash_log = git_dir.join("logs").join(STASH);
    let mut versions = Vec::new();
    for file in files {
        let is_stash = file.path == stash_log;
        let is_ref = matches!(part_of(&file.path), Some((_, Part::Refs)));
        if is_stash {
            versions.extend(file.edits.iter().filter_map(|edit| edit.base.as_ref()));
        }
        if (is_stash || is_ref) && !goes_back {
            versions.extend(&file.then);
            versions.extend(file.edits.iter().filter_map(|edit| edit.found.as_ref()));
        }
    }
    versions
}

/// A repository that the run made may have the only copy of a file that was there before.
fn keep_if_only_copy(
    git_dir: &Path,
    comparison: &mut Comparison<'_>,
    only_copies: &mut OnlyCopies,
    draft: &mut Draft,
) -> io::Result<()> {
    let mut seen = pins::fetched(git_dir);
    for tip in reins_git::refs::read_all(git_dir).into_values() {
        if seen.contains(&tip) {
            continue;
        }
        if let Some(why) = pins::reason_to_keep(git_dir, &tip, &seen, comparison, only_copies)? {
            draft.differences.retain(|difference| !difference.path.starts_with(git_dir));
            draft.differences.push(Difference::conflict(git_dir, why));
            draft.staying.push(git_dir.to_owned());
            break;
        }
        seen.push(tip);
    }
    Ok(())
}
