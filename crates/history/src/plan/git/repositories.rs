//! Finds the repositories among the changed names, and plans each part of each.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use reins_git::layout::{self, common_dir, dot_git_of, part_of};
use reins_git::refs::STASH;
use reins_git::{DOT_GIT, MAX_FILE_SIZE, Part, is_inside_git_folder};

use super::git_dir::{GitDirPlanner, Shared};
use super::objects::Objects;
use super::ref_values::Head;
use super::{index, pins};
use crate::journal::State;
use crate::plan::compare::{Comparison, Lineage};
use crate::plan::difference::{Difference, Outcome, is_damage, is_within};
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
            self.shared.pushes.extend(pins::pushes(git_dir, lineages, comparison));
            self.shared.bare_remotes.extend(pins::bare_remotes(git_dir, lineages));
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
                Ok(()) => {
                    let top = pins::work_tree(common_dir, planner.only_copies);
                    if let Some(top) = top.filter(|_| planner.has_lost_commit)
                        && planner.only_copies.keep_all_in(&top, draft, planner.comparison)?
                    {
                        // The refs were planned as if that file went back.
                        let why = "it may hold the only copy of work that a file does not get back";
                        draft.differences.push(Difference::conflict(&git_dir, why));
                        draft.staying.push(git_dir.clone());
                        continue;
                    }
                    draft.differences.append(&mut planner.draft.differences);
                    draft.staying.append(&mut planner.draft.staying);
                    draft.notes.append(&mut planner.draft.notes);
                }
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

/// Whether a git directory existed at the moment that undo goes back to.
#[derive(Clone, Copy, PartialEq)]
enum Age {
    Old,
    New,
}

/// The git directories, then or now, that hold any of the lineages.
fn find_git_dirs(
    lineages: &[Lineage],
    comparison: &mut Comparison<'_>,
) -> io::Result<BTreeMap<PathBuf, Age>> {
    let heads = lineages.iter().filter(|lineage| lineage.path.ends_with("HEAD"));
    let had_head: HashSet<_> = heads.filter_map(|lineage| lineage.path.parent()).collect();
    let mut seen = HashSet::new();
    let mut git_dirs = BTreeMap::new();
    for lineage in lineages {
        for folder in lineage.path.ancestors().skip(1) {
            if !seen.insert(folder) {
                break;
            }
            if !had_head.contains(folder) && folder.join("HEAD").symlink_metadata().is_err() {
                continue;
            }
            let mut parts = Vec::new();
            for name in ["HEAD", "objects", "refs", "commondir"] {
                parts.push(comparison.look(&folder.join(name))?);
            }
            let is_git_dir = |exists: &dyn Fn(&Lineage) -> bool| {
                exists(&parts[0]) && (exists(&parts[1]) && exists(&parts[2]) || exists(&parts[3]))
            };
            if is_git_dir(&|part| part.then.is_some()) {
                git_dirs.insert(folder.to_owned(), Age::Old);
            } else if is_git_dir(&|part| part.now.is_some()) {
                git_dirs.insert(folder.to_owned(), Age::New);
            }
        }
    }
    Ok(git_dirs)
}

/// Finds the repositories and worktrees that the run made and someone went on with. They stay
/// whole. Returns their folders.
fn keep_continued(
    git_dirs: &BTreeMap<PathBuf, Age>,
    lineages: &[Lineage],
    comparison: &mut Comparison<'_>,
    draft: &mut Draft,
) -> io::Result<HashSet<PathBuf>> {
    let mut kept = HashSet::new();
    if git_dirs.values().all(|age| *age == Age::Old) {
        return Ok(kept);
    }
    let mut edited = Vec::new();
    // A linked worktree or a submodule has a `.git` file that names its git directory.
    let mut links = HashMap::new();
    for lineage in lineages {
        let is_refresh = lineage.path.ends_with("index") && is_inside_git_folder(&lineage.path);
        let is_work = !lineage.edits.is_empty()
            && lineage.now.is_some()
            && !(is_refresh && index::has_only_refreshes(lineage, &mut comparison.contents));
        if is_work {
            edited.push(lineage.path.as_path());
        }
        if let Some(now) = lineage.now.as_ref().filter(|_| lineage.path.ends_with(DOT_GIT))
            && let Some(text) = comparison.contents.read(now, 4096)?
            && let Some(git_dir) = layout::linked_git_dir(&lineage.path, &text)
        {
            links.insert(git_dir, lineage.path.clone());
        }
    }

    let mut groups = Vec::new();
    for (git_dir, _) in git_dirs.iter().filter(|(_, age)| **age == Age::New) {
        let mut folders = vec![git_dir.clone()];
        let marker = if git_dir.ends_with(DOT_GIT) { Some(git_dir) } else { links.get(git_dir) };
        if let Some(marker) = marker {
            // In a folder that was there before, the files are undone like any others.
            let tree = marker.parent().unwrap_or(marker);
            let is_new_tree = comparison.look(tree)?.then.is_none();
            folders.push(if is_new_tree { tree.to_owned() } else { marker.clone() });
        }
        groups.push(folders);
    }
    // A worktree needs the repository that it belongs to, and the other way round.
    let is_related = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
    while let Some(found) = groups.iter().position(|folders| {
        folders.iter().any(|folder| edited.iter().any(|path| path.starts_with(folder)))
            || kept.iter().any(|other: &PathBuf| is_related(&folders[0], other))
    }) {
        let folders = groups.swap_remove(found);
        if let Some(named) = folders.last() {
            let why =
                "the run made this repository or worktree, and someone has worked in it since";
            draft.differences.push(Difference::conflict(named, why));
        }
        draft.staying.extend(folders.iter().cloned());
        kept.extend(folders);
    }
    Ok(kept)
}

impl GitDirPlanner<'_, '_> {
    fn plan(&mut self, lineages: Vec<Lineage>) -> io::Result<()> {
        let head = self.comparison.look(&self.git_dir.join("HEAD"))?;
        let folder = self.comparison.look(self.git_dir)?;
        if folder.now.is_none()
            && (head.last().is_some()
                || head.then.is_none()
                || folder.first_step.is_none() && head.first_step.is_none())
        {
            self.draft
                .differences
                .push(Difference::conflict(self.git_dir, "someone else has removed it"));
            return Ok(());
        }
        let mut parts: HashMap<Part, Vec<Lineage>> = HashMap::new();
        for lineage in lineages {
            let inner = lineage.path.strip_prefix(self.git_dir).unwrap_or(&lineage.path);
            parts.entry(Part::of(inner)).or_default().push(lineage);
        }
        let mut take = |part| parts.remove(&part).unwrap_or_default();
        let ref_files = take(Part::Refs);
        let logs = take(Part::Logs);

        let refs = self.plan_refs(&ref_files, &logs)?;
        for lineage in take(Part::Objects) {
            self.restore_object(lineage, refs.is_exact)?;
        }
        for lineage in take(Part::Index) {
            self.plan_index(&lineage, refs.head, refs.keeps_commit)?;
        }
        // A rebase or a merge that is under way belongs with HEAD.
        let operation = take(Part::Operation);
        if refs.head == Head::GoesBack && operation.iter().all(|lineage| lineage.edits.is_empty()) {
            self.plan_as_files(&operation)?;
        }
        let mut scratch = take(Part::Scratch);
        scratch.retain(|lineage| lineage.edits.is_empty() && refs.is_exact);
        self.plan_as_files(&scratch)?;
        // A commit that someone has built on may be missing its parents without these.
        let mut add_only = take(Part::AddOnly);
        add_only.retain(|lineage| lineage.now.is_none() || lineage.then.is_some() && refs.is_exact);
        self.plan_as_files(&add_only)?;
        self.plan_as_files(&take(Part::Other))?;
        self.attach_remarks();
        Ok(())
    }

    fn restore_object(&mut self, lineage: Lineage, is_exact: bool) -> io::Result<()> {
        let Some(then) = &lineage.then else {
            self.draft.staying.push(lineage.path);
            return Ok(());
        };
        // Git's caches of its objects may name some that have been pruned since.
        let is_cache = !then.is_directory() && !layout::holds_objects(&lineage.path);
        if is_cache && (lineage.now.is_some() || !self.objects.is_wholly_restored()) {
            return Ok(());
        }
        // An object that the run wrote and then packed need not have been saved.
        if then.content.is_missing() && lineage.now.is_none() && !self.objects.is_wholly_restored()
        {
            return Ok(());
        }
        let difference = Difference::between(
            &lineage.path,
            lineage.then,
            lineage.now,
            &mut self.comparison.contents,
        )?;
        self.draft
            .differences
            .extend(difference.filter(|d| is_exact || d.outcome != Outcome::Touched));
        Ok(())
    }
}
