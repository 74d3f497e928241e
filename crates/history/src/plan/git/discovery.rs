//! Finds the git directories among the changed names, and those that someone has gone on with.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use reins_git::{DOT_GIT, is_inside_git_folder, layout};

use super::index;
use crate::plan::compare::{Comparison, Lineage};
use crate::plan::difference::Difference;
use crate::plan::draft::Draft;

const MAX_DOT_GIT_FILE_BYTES: u64 = 4096;

/// Whether a git directory existed at the moment that undo goes back to.
#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    Old,
    New,
}

/// The git directories, then or now, that hold any of the lineages.
pub fn find_git_dirs(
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
            if let Some(age) = age_of(folder, comparison)? {
                git_dirs.insert(folder.to_owned(), age);
            }
        }
    }
    Ok(git_dirs)
}

/// `None` if the folder was no git directory then, and is none now.
fn age_of(folder: &Path, comparison: &mut Comparison<'_>) -> io::Result<Option<Age>> {
    let head = comparison.look(&folder.join("HEAD"))?;
    let objects = comparison.look(&folder.join("objects"))?;
    let refs = comparison.look(&folder.join("refs"))?;
    let common_dir = comparison.look(&folder.join("commondir"))?;
    let is_git_dir = |exists: fn(&Lineage) -> bool| {
        let has_own_store = exists(&objects) && exists(&refs);
        exists(&head) && (has_own_store || exists(&common_dir))
    };
    if is_git_dir(|part| part.then.is_some()) {
        return Ok(Some(Age::Old));
    }
    Ok(is_git_dir(|part| part.now.is_some()).then_some(Age::New))
}

/// Finds the repositories and worktrees that the run made and someone went on with. They stay
/// whole. Returns their folders.
pub fn keep_continued(
    git_dirs: &BTreeMap<PathBuf, Age>,
    lineages: &[Lineage],
    comparison: &mut Comparison<'_>,
    draft: &mut Draft,
) -> io::Result<HashSet<PathBuf>> {
    let mut kept = HashSet::new();
    if git_dirs.values().all(|age| *age == Age::Old) {
        return Ok(kept);
    }
    let edited = Vec::from_iter(lineages.iter().filter(|file| has_others_work(file, comparison)));
    let is_edited = |folder: &PathBuf| edited.iter().any(|file| file.path.starts_with(folder));
    let links = dot_git_files(lineages, comparison)?;
    let mut groups = Vec::new();
    for (git_dir, _) in git_dirs.iter().filter(|(_, age)| **age == Age::New) {
        groups.push(folders_of(git_dir, &links, comparison)?);
    }

    // A worktree needs the repository that it belongs to, and the other way round.
    let is_related = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
    let must_stay = |folders: &[PathBuf], kept: &HashSet<PathBuf>| {
        folders.iter().any(is_edited) || kept.iter().any(|other| is_related(&folders[0], other))
    };
    while let Some(found) = groups.iter().position(|folders| must_stay(folders, &kept)) {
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

/// Whether someone else has edited the file. A `git status` that refreshes the index is no edit.
fn has_others_work(lineage: &Lineage, comparison: &mut Comparison<'_>) -> bool {
    if lineage.edits.is_empty() || lineage.now.is_none() {
        return false;
    }
    let is_index = lineage.path.ends_with("index") && is_inside_git_folder(&lineage.path);
    !(is_index && index::has_only_refreshes(lineage, &mut comparison.contents))
}

/// The `.git` file of each linked worktree or submodule, by the git directory that it names.
fn dot_git_files(
    lineages: &[Lineage],
    comparison: &mut Comparison<'_>,
) -> io::Result<HashMap<PathBuf, PathBuf>> {
    let mut links = HashMap::new();
    for lineage in lineages.iter().filter(|lineage| lineage.path.ends_with(DOT_GIT)) {
        if let Some(now) = &lineage.now
            && let Some(text) = comparison.contents.read(now, MAX_DOT_GIT_FILE_BYTES)?
            && let Some(git_dir) = layout::linked_git_dir(&lineage.path, &text)
        {
            links.insert(git_dir, lineage.path.clone());
        }
    }
    Ok(links)
}

/// A new git directory, and then what the run made of its working tree.
fn folders_of(
    git_dir: &PathBuf,
    links: &HashMap<PathBuf, PathBuf>,
    comparison: &mut Comparison<'_>,
) -> io::Result<Vec<PathBuf>> {
    let mut folders = vec![git_dir.clone()];
    let dot_git = if git_dir.ends_with(DOT_GIT) { Some(git_dir) } else { links.get(git_dir) };
    if let Some(dot_git) = dot_git {
        // In a folder that was there before, the files are undone like any others.
        let tree = dot_git.parent().unwrap_or(dot_git);
        let is_new_tree = comparison.look(tree)?.then.is_none();
        folders.push(if is_new_tree { tree.to_owned() } else { dot_git.clone() });
    }
    Ok(folders)
}
