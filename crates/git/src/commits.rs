//! Searches the commits that a repository had at some time for a version of a file.
//!
//! A commit's date can be forged. So a commit counts if it is reachable from a ref whose file has
//! not changed since that time.

use std::collections::{HashSet, VecDeque};
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::files::read_regular;
use crate::objects::{ObjectId, Objects, TreeEntry, id_of};
use crate::program::{Git, query};

const MAX_COMMITS: usize = 10_000;
/// Most secret files are in no commit, and a read of one should not wait for a long search.
const MAX_RECENT_COMMITS: usize = 100;
const MAX_REF_FILES: usize = 10_000;
const MAX_REFLOG_ENTRIES: usize = 40;

/// What to look for among the versions of a file.
#[derive(Clone, Copy, Debug)]
pub enum Wanted<'a> {
    /// Any at all.
    AnyVersion,
    /// One with just this content.
    Content(&'a [u8]),
    /// A symlink with this target.
    SymlinkTo(&'a [u8]),
    /// A recent version with just this content.
    RecentContent(&'a [u8]),
    /// A recent version that has each of these lines.
    RecentLines(&'a [&'a str]),
}

/// The commits that were reachable at some time.
pub struct Commits {
    common_dir: PathBuf,
    tips: Vec<ObjectId>,
}

impl Commits {
    /// Reads those refs whose files `is_old` accepts.
    pub fn from_refs(common_dir: &Path, is_old: &dyn Fn(&Metadata) -> bool) -> Self {
        Self { common_dir: common_dir.to_owned(), tips: read_tips(common_dir, is_old) }
    }

    /// Whether one has such a version of `path`, which is relative to the working tree.
    pub fn contain(&self, git: &Path, path: &Path, wanted: Wanted<'_>) -> io::Result<bool> {
        if self.tips.is_empty() {
            return Ok(false);
        }
        search(
            &mut Objects::open(&Git(git.to_owned()), &self.common_dir)?,
            &self.tips,
            path,
            wanted,
        )
    }
}

/// The commits that refs name, with the checked-out ones first.
fn read_tips(common_dir: &Path, is_old: &dyn Fn(&Metadata) -> bool) -> Vec<ObjectId> {
    let read_if_old = |file: &Path| {
        let content = read_regular(file)?;
        // Looking afterwards also notices a change during the read.
        let metadata = file.symlink_metadata().ok()?;
        if !metadata.is_file() || !is_old(&metadata) {
            return None;
        }
        Some(String::from_utf8_lossy(&content).into_owned())
    };
    let children = |folder: &Path| -> Vec<_> {
        folder.read_dir().into_iter().flatten().flatten().take(MAX_REF_FILES).collect()
    };
    let packed = read_if_old(&common_dir.join("packed-refs")).unwrap_or_default();
    let mut lines = Vec::new();

    let worktrees = children(&common_dir.join("worktrees")).into_iter().map(|entry| entry.path());
    for git_dir in [common_dir.to_owned()].into_iter().chain(worktrees) {
        let head = read_if_old(&git_dir.join("HEAD")).unwrap_or_default();
        let Some(branch) = head.trim().strip_prefix("ref: ") else {
            lines.push(head);
            continue;
        };
        lines.extend(read_if_old(&common_dir.join(branch)));
        lines.extend(packed.lines().find(|line| line.ends_with(branch)).map(str::to_owned));
    }

    let mut folders = VecDeque::from([common_dir.join("refs")]);
    let mut names_seen = 0;
    while let Some(folder) = folders.pop_front()
        && names_seen < MAX_REF_FILES
    {
        for entry in children(&folder) {
            names_seen += 1;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back(entry.path());
            } else {
                lines.extend(read_if_old(&entry.path()));
            }
        }
    }
    let mut ids: Vec<_> = lines
        .iter()
        .map(String::as_str)
        .chain(packed.lines())
        .filter_map(|line| parse_id(line.split_whitespace().next()?))
        .collect();

    // Refs in a reftable are in no file of their own. Any change to one replaces this list.
    if read_if_old(&common_dir.join("reftable/tables.list")).is_some() {
        ids.extend(refs_by_git(common_dir).unwrap_or_default().lines().filter_map(parse_id));
    }

    // Older stashes, and what a reset left behind, are only in a reflog. Its lines start `OLD NEW`.
    for reflog in ["logs/refs/stash", "logs/HEAD"] {
        let text = read_if_old(&common_dir.join(reflog)).unwrap_or_default();
        let latest = text.lines().rev().take(MAX_REFLOG_ENTRIES);
        ids.extend(latest.filter_map(|line| parse_id(line.split(' ').nth(1)?)));
    }
    ids.truncate(MAX_COMMITS);
    ids
}

fn refs_by_git(common_dir: &Path) -> Option<String> {
    let mut command = Git::installed()?.command_in(common_dir);
    command.args(["for-each-ref", "--format=%(objectname)"]);
    String::from_utf8(query(command, b"").ok()?).ok()
}

fn parse_id(text: &str) -> Option<ObjectId> {
    hex::decode(text).ok().filter(|id| matches!(id.len(), 20 | 32))
}

/// Walks the commits breadth first, so that the tip of every branch is seen early.
fn search(
    objects: &mut Objects,
    tips: &[ObjectId],
    path: &Path,
    wanted: Wanted<'_>,
) -> io::Result<bool> {
    let limit = match wanted {
        Wanted::RecentContent(_) | Wanted::RecentLines(_) => MAX_RECENT_COMMITS,
        _ => MAX_COMMITS,
    };
    let mut queue: VecDeque<_> = tips.iter().cloned().collect();
    let mut seen_commits = HashSet::new();
    let mut seen_trees = HashSet::new();
    while let Some(id) = queue.pop_front()
        && seen_commits.len() < limit
    {
        if !seen_commits.insert(id.clone()) {
            continue;
        }
        let Some(commit) = objects.read(&id)? else { continue };
        if !matches!(commit.kind.as_str(), "commit" | "tag") {
            continue;
        }
        let text = String::from_utf8_lossy(&commit.content);
        for (field, value) in text.lines().map_while(|line| line.split_once(' ')) {
            match (field, parse_id(value)) {
                ("parent" | "object", Some(next)) => queue.push_back(next),
                ("tree", Some(tree)) => {
                    if let Some(entry) = look_up(objects, tree, path, &mut seen_trees)?
                        && is_wanted(objects, &entry, wanted)?
                    {
                        return Ok(true);
                    }
                }
                _ => {}
            }
        }
    }
    Ok(false)
}

/// The entry at `path`, unless a tree on the way, or the entry, was seen in another commit.
fn look_up(
    objects: &mut Objects,
    tree: ObjectId,
    path: &Path,
    seen: &mut HashSet<(usize, ObjectId)>,
) -> io::Result<Option<TreeEntry>> {
    let mut entry = TreeEntry { id: tree, is_symlink: false };
    for (depth, name) in path.iter().enumerate() {
        match objects.entry_of_tree(&entry.id, name.as_bytes())? {
            Some(next) if seen.insert((depth, next.id.clone())) => entry = next,
            _ => return Ok(None),
        }
    }
    Ok(Some(entry))
}

fn is_wanted(objects: &mut Objects, entry: &TreeEntry, wanted: Wanted<'_>) -> io::Result<bool> {
    let holds = |content: &[u8]| id_of("blob", content, &entry.id) == entry.id;
    Ok(match wanted {
        Wanted::AnyVersion => true,
        Wanted::SymlinkTo(target) => entry.is_symlink && holds(target),
        _ if entry.is_symlink => false,
        Wanted::Content(content) | Wanted::RecentContent(content) => {
            // With `core.autocrlf` or `eol=crlf`, a checkout has other line ends than its blob.
            holds(content)
                || str::from_utf8(content)
                    .is_ok_and(|text| holds(text.replace("\r\n", "\n").as_bytes()))
        }
        Wanted::RecentLines(lines) => objects.read(&entry.id)?.is_some_and(|blob| {
            let text = String::from_utf8_lossy(&blob.content);
            let committed: HashSet<_> = text.lines().collect();
            lines.iter().all(|line| committed.contains(line))
        }),
    })
}
