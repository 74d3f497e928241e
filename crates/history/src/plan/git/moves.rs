//! Says which branches and tags some differences move, and over which commits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use reins_git::layout::{common_dir, git_dir_of_ref};
use reins_git::refs::{Table, as_id, parse_packed, read_packed};
use reins_git::{Commit, Git, MAX_FILE_SIZE};
use reins_sys::LogError;

use crate::journal::{Content, State};
use crate::plan::compare::Comparison;
use crate::plan::difference::Difference;
use crate::saved::ContentReader;

/// A fetch can move thousands of refs, and each look at their commits starts git.
const MAX_REFS_WITH_COMMITS: usize = 8;

/// A ref that gets another value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefMove {
    /// The directory that it is in.
    pub git_dir: PathBuf,
    /// Such as `refs/heads/main`, or `HEAD` if another branch is checked out.
    pub name: String,
    /// A commit's id, or for `HEAD` a ref's name. `None` if the ref is new.
    pub old: Option<String>,
    /// The same, or `None` if the ref is removed.
    pub new: Option<String>,
    /// For a branch, the commits that it gains or, if it gains none, those that it loses. Newest first.
    pub commits: Vec<Commit>,
}

/// Both values of a name, in the order of time.
type Sides<T> = [Option<T>; 2];

/// The moves that carrying out a plan makes.
pub fn ref_moves(plan: &[Difference], contents: &mut ContentReader) -> Vec<RefMove> {
    let carried_out = plan.iter().filter(|difference| difference.obstacle.is_none());
    let files = carried_out.map(|file| (&*file.path, [file.now.clone(), file.then.clone()]));
    let values = read_values(files, contents);
    let mut moves = moves(&values, &mut |git_dir| read_packed(git_dir));
    add_commits(&mut moves, plan);
    moves
}

/// The moves that a diff shows.
pub fn ref_moves_by_run(diff: &[Difference], comparison: &mut Comparison<'_>) -> Vec<RefMove> {
    let files = diff.iter().map(|file| (&*file.path, [file.then.clone(), file.now.clone()]));
    let values = read_values(files, &mut comparison.contents);
    let mut moves = moves(&values, &mut |git_dir| {
        let then = comparison.look(&git_dir.join("packed-refs")).ok().and_then(|file| file.then);
        parse_packed(&read(then, &mut comparison.contents).unwrap_or_default())
    });
    add_commits(&mut moves, &[]);
    moves
}

fn read_values<'a>(
    files: impl Iterator<Item = (&'a Path, Sides<State>)>,
    contents: &mut ContentReader,
) -> BTreeMap<&'a Path, Sides<Vec<u8>>> {
    let holds_refs = |path: &Path| {
        path.ends_with("packed-refs") || git_dir_of_ref(path).is_some() && !path.ends_with("index")
    };
    let files = files.filter(|(path, _)| holds_refs(path));
    files.map(|(path, sides)| (path, sides.map(|state| read(state, contents)))).collect()
}

fn read(state: Option<State>, contents: &mut ContentReader) -> Option<Vec<u8>> {
    contents.read(&state.filter(State::is_file)?, MAX_FILE_SIZE).ok()?
}

/// `unchanged_packed` reads a `packed-refs` that is not among the files.
fn moves(
    files: &BTreeMap<&Path, Sides<Vec<u8>>>,
    unchanged_packed: &mut dyn FnMut(&Path) -> Table,
) -> Vec<RefMove> {
    let git_dir_of = |path: &Path| git_dir_of_ref(path).or(path.parent()).map(Path::to_owned);
    let git_dirs: BTreeSet<_> = files.keys().filter_map(|path| git_dir_of(path)).collect();
    let mut moves = Vec::new();
    for git_dir in git_dirs {
        let packed = match files.get(&*git_dir.join("packed-refs")) {
            Some(sides) => sides.clone().map(|text| parse_packed(&text.unwrap_or_default())),
            None => std::array::from_fn(|_| unchanged_packed(&git_dir)),
        };
        let loose = files.keys().filter(|path| git_dir_of_ref(path) == Some(&git_dir));
        let loose = loose.filter_map(|path| path.strip_prefix(&git_dir).ok());
        let only_packed = packed.iter().flat_map(Table::keys).map(PathBuf::as_path);
        let only_packed = only_packed.filter(|name| !git_dir.join(name).exists());
        for name in BTreeSet::from_iter(loose.chain(only_packed)) {
            let [old, new] = [0, 1].map(|side| {
                let loose = files.get(&*git_dir.join(name)).and_then(|sides| sides[side].as_ref());
                let value = loose.or(packed[side].get(name))?;
                let value = value.strip_prefix(b"ref:").unwrap_or(value).trim_ascii();
                Some(String::from_utf8_lossy(value).into_owned())
            });
            if old != new {
                let name = name.to_string_lossy().into_owned();
                moves.push(RefMove {
                    git_dir: git_dir.clone(),
                    name,
                    old,
                    new,
                    commits: Vec::new(),
                });
            }
        }
    }
    moves
}

/// The folder of a stage from which a plan brings in a repository's new objects.
fn staged_objects<'a>(plan: &'a [Difference], common_dir: &Path) -> Option<&'a Path> {
    let objects = common_dir.join("objects");
    plan.iter().find_map(|file| {
        let depth = file.path.strip_prefix(&objects).ok()?.iter().count();
        let Content::Live(staged) = &file.then.as_ref()?.content else { return None };
        staged.ancestors().nth(depth).filter(|folder| *folder != objects)
    })
}

fn add_commits(moves: &mut [RefMove], plan: &[Difference]) {
    let branches = moves.iter_mut().filter(|moved| moved.name.starts_with("refs/heads/"));
    for branch in branches.take(MAX_REFS_WITH_COMMITS) {
        let Some(git) = Git::installed() else { return };
        let common_dir = common_dir(&branch.git_dir);
        // A branch that comes or goes has the commits that no other has.
        let mut others = reins_git::refs::read_all(common_dir);
        others.retain(|name, _| name.starts_with("refs/heads") && name != Path::new(&branch.name));
        let others = Vec::from_iter(others.values().filter_map(|value| as_id(value)));
        let staged = staged_objects(plan, common_dir);
        let between = |tip: &Option<String>, base: &Option<String>| {
            let excluded = base.as_deref().map_or(others.clone(), |base| vec![base]);
            let commits = git.commits_with(
                staged,
                common_dir,
                &[as_id(tip.as_ref()?.as_bytes())?],
                &excluded,
            );
            commits.log_error("list a branch's commits").filter(|commits| !commits.is_empty())
        };
        let commits =
            between(&branch.new, &branch.old).or_else(|| between(&branch.old, &branch.new));
        branch.commits = commits.unwrap_or_default();
    }
}
