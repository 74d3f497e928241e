//! Undo inside git repositories, which are no mere sets of files.
//!
//! Objects are only ever restored, never removed. Refs and index entries go back one by one, and
//! those that hold someone else's work stay. Git itself is never run, since a repository's
//! settings can name programs.

mod index;
mod objects;
mod reflog;
mod refs;
pub mod staged;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

pub use reins_git::layout::{
    common_dir, git_dir_of_object, git_dir_of_ref, is_inside_git_folder, looks_like_object,
};
pub use reins_git::refs::symbolic_target;
use reins_git::{Part, layout};

use self::objects::Objects;
use crate::compare::{Comparison, Story};
use crate::difference::{Difference, Outcome, is_damage};
use crate::merge::{self, Purpose};
use crate::plan::Draft;
use crate::state::State;

/// The most that is read of an index, a reflog or `packed-refs`.
pub const MAX_FILE_SIZE: u64 = 256 << 20;

/// Plans the stories that are inside repositories, and returns the others.
pub fn plan(
    stories: Vec<Story>,
    comparison: &mut Comparison<'_>,
    draft: &mut Draft,
) -> io::Result<Vec<Story>> {
    let git_dirs = find_git_dirs(&stories, comparison)?;
    if git_dirs.is_empty() {
        return Ok(stories);
    }
    let kept = keep_continued(&git_dirs, &stories, comparison, draft)?;
    let mut others = Vec::new();
    let mut by_git_dir: BTreeMap<&Path, Vec<Story>> = BTreeMap::new();
    for story in stories {
        if story.path.ancestors().any(|folder| kept.contains(folder)) {
            continue;
        }
        // One that did not exist then, and that nobody went on with, goes like any folder.
        match story.path.ancestors().skip(1).find_map(|folder| git_dirs.get_key_value(folder)) {
            Some((git_dir, Age::Old)) => by_git_dir.entry(git_dir).or_default().push(story),
            _ => others.push(story),
        }
    }

    let mut stores: HashMap<PathBuf, Objects> = HashMap::new();
    for (git_dir, stories) in by_git_dir {
        let common_dir = common_dir(git_dir);
        if !stores.contains_key(common_dir) {
            stores.insert(common_dir.to_owned(), Objects::new(common_dir, &stories, comparison)?);
        }
        let mut repository = Repository {
            git_dir,
            common_dir,
            comparison,
            objects: &stores[common_dir],
            kept: &kept,
            draft: Draft::default(),
        };
        match repository.plan(stories) {
            Ok(()) => {
                draft.differences.append(&mut repository.draft.differences);
                draft.staying.append(&mut repository.draft.staying);
            }
            Err(error) if is_damage(&error) => {
                draft.differences.push(Difference::conflict(git_dir, error.to_string()));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(others)
}

/// Whether a git directory existed at the moment that undo goes back to.
#[derive(Clone, Copy, PartialEq)]
enum Age {
    Old,
    New,
}

/// The git directories, then or now, that hold any of the stories.
fn find_git_dirs(
    stories: &[Story],
    comparison: &mut Comparison<'_>,
) -> io::Result<BTreeMap<PathBuf, Age>> {
    let heads = stories.iter().filter(|story| story.path.ends_with("HEAD"));
    let had_head: HashSet<_> = heads.filter_map(|story| story.path.parent()).collect();
    let mut seen = HashSet::new();
    let mut git_dirs = BTreeMap::new();
    for story in stories {
        for folder in story.path.ancestors().skip(1) {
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
            let is_git_dir = |exists: &dyn Fn(&Story) -> bool| {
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
    stories: &[Story],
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
    for story in stories {
        let is_refresh = story.path.ends_with("index") && is_inside_git_folder(&story.path);
        let is_work = !story.edits.is_empty()
            && story.now.is_some()
            && !(is_refresh && index::has_only_refreshes(story, comparison.contents));
        if is_work {
            edited.push(story.path.as_path());
        }
        if let Some(now) = story.now.as_ref().filter(|_| story.path.ends_with(".git"))
            && let Some(text) = comparison.contents.read(now, 4096)?
            && let Some(git_dir) = layout::linked_git_dir(&story.path, &text)
        {
            links.insert(git_dir, story.path.clone());
        }
    }

    let mut groups = Vec::new();
    for (git_dir, _) in git_dirs.iter().filter(|(_, age)| **age == Age::New) {
        let mut folders = vec![git_dir.clone()];
        let marker = if git_dir.ends_with(".git") { Some(git_dir) } else { links.get(git_dir) };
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

/// Plans one git directory that existed then: a repository's own, or a linked worktree's.
struct Repository<'a, 'b> {
    git_dir: &'a Path,
    /// Holds the objects and the branches.
    common_dir: &'a Path,
    comparison: &'a mut Comparison<'b>,
    objects: &'a Objects,
    /// From [`keep_continued`].
    kept: &'a HashSet<PathBuf>,
    draft: Draft,
}

impl Repository<'_, '_> {
    fn plan(&mut self, stories: Vec<Story>) -> io::Result<()> {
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
        let mut parts: HashMap<Part, Vec<Story>> = HashMap::new();
        for story in stories {
            let inner = story.path.strip_prefix(self.git_dir).unwrap_or(&story.path);
            parts.entry(Part::of(inner)).or_default().push(story);
        }
        let mut take = |part| parts.remove(&part).unwrap_or_default();
        let ref_files = take(Part::Refs);
        let logs = take(Part::Logs);

        let refs = self.plan_refs(&ref_files, &logs)?;
        for story in take(Part::Objects) {
            self.restore_object(story, refs.is_exact)?;
        }
        for story in take(Part::Index) {
            self.plan_index(&story, refs.head)?;
        }
        // A rebase or a merge that is under way belongs with HEAD.
        let operation = take(Part::Operation);
        if refs.head == refs::Head::GoesBack && operation.iter().all(|story| story.edits.is_empty())
        {
            self.plan_as_files(&operation)?;
        }
        let mut scratch = take(Part::Scratch);
        scratch.retain(|story| story.edits.is_empty() && refs.is_exact);
        self.plan_as_files(&scratch)?;
        // A commit that someone has built on may be missing its parents without these.
        let mut add_only = take(Part::AddOnly);
        add_only.retain(|story| story.now.is_none() || story.then.is_some() && refs.is_exact);
        self.plan_as_files(&add_only)?;
        self.plan_as_files(&take(Part::Other))
    }

    fn restore_object(&mut self, story: Story, is_exact: bool) -> io::Result<()> {
        let Some(then) = &story.then else {
            self.draft.staying.push(story.path);
            return Ok(());
        };
        // Git's caches of its objects may name some that have been pruned since.
        let is_cache = !then.is_directory() && !layout::holds_objects(&story.path);
        if is_cache && (story.now.is_some() || !self.objects.is_wholly_restored()) {
            return Ok(());
        }
        // An object that the run wrote and then packed need not have been saved.
        if then.content.is_missing() && story.now.is_none() && !self.objects.is_wholly_restored() {
            return Ok(());
        }
        let difference =
            Difference::between(&story.path, story.then, story.now, self.comparison.contents)?;
        self.draft
            .differences
            .extend(difference.filter(|d| is_exact || d.outcome != Outcome::Touched));
        Ok(())
    }

    fn plan_as_files(&mut self, stories: &[Story]) -> io::Result<()> {
        for story in stories {
            let difference = merge::resolve(story, Purpose::Undo, self.comparison.contents)?;
            if !story.edits.is_empty() && story.now.is_some() {
                self.draft.staying.push(story.path.clone());
            }
            self.draft.differences.extend(difference);
        }
        Ok(())
    }

    /// Plans to give a file these bytes or, with none, to remove it.
    fn write(&mut self, story: &Story, bytes: Option<Vec<u8>>) {
        let like = story.now.as_ref().or(story.then.as_ref()).filter(|like| like.is_file());
        let then = bytes.map(|bytes| State::of_bytes(bytes, like));
        let outcome = match (&then, &story.now) {
            (None, None) => return,
            (None, Some(_)) => Outcome::Added,
            (Some(_), None) => Outcome::Removed,
            (Some(_), Some(_)) => Outcome::Modified,
        };
        if then.is_some() {
            self.draft.staying.push(story.path.clone());
        }
        self.draft.differences.push(Difference::new(&story.path, outcome, then, story.now.clone()));
    }

    /// `None` for a free name or a folder. A content that was not saved is an error.
    fn read(&mut self, state: Option<&State>) -> io::Result<Option<Vec<u8>>> {
        let Some(state) = state.filter(|state| state.is_file()) else { return Ok(None) };
        let bytes = self.comparison.contents.read(state, MAX_FILE_SIZE)?;
        let unknown = || {
            let why = "someone else has changed it, and what the run had made of it was not saved";
            io::Error::new(io::ErrorKind::NotFound, why)
        };
        bytes.ok_or_else(unknown).map(Some)
    }
}
