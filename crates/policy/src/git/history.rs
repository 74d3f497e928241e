//! What the commits from before the run hold at a path.
//!
//! A commit's date can be forged, so "before the run" means reachable from a ref whose file has not
//! changed since the run began. The refs are read just before the run first changes a repository.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::RwLock;
use sha2::{Digest, Sha256};

use super::objects::{ObjectId, Objects, TreeEntry, id_of};
use super::{Repository, read_regular};
use crate::reach::is_older_than;
use crate::{Policy, Zone};

const MAX_COMMITS: usize = 10_000;
/// Most secret files are in no commit, and a read of one should not wait for a long search.
const MAX_RECENT_COMMITS: usize = 100;
const MAX_REF_FILES: usize = 10_000;
const MAX_REFLOG_ENTRIES: usize = 40;
const MAX_CACHED: usize = 4_096;

/// What to look for among the versions of a file.
#[derive(Clone, Copy, Debug)]
pub enum Wanted<'a> {
    AnyVersion,
    Content(&'a [u8]),
    SymlinkTo(&'a [u8]),
    /// A recent version with just this content.
    RecentContent(&'a [u8]),
    /// A recent version that has each of these lines.
    RecentLines(&'a [&'a str]),
}

#[derive(Default)]
pub struct History {
    /// By common git directory.
    tips: RwLock<foldhash::HashMap<PathBuf, Arc<[ObjectId]>>>,
    /// By the digest of the search.
    results: RwLock<HashMap<[u8; 32], bool>>,
}

impl Policy {
    /// To be called before a change to `path`, which may move a ref.
    pub(crate) fn read_refs_before_change(&self, path: &Path) {
        let bytes = path.as_os_str().as_bytes();
        let Some(at) = bytes.windows(5).position(|window| window == b".git/") else { return };
        let git_dir = Path::new(std::ffi::OsStr::from_bytes(&bytes[..at + ".git".len()]));
        if self.zone(git_dir) == Zone::Workspace {
            self.tips_of(git_dir);
        }
    }

    fn tips_of(&self, common_dir: &Path) -> Arc<[ObjectId]> {
        if let Some(tips) = self.history.tips.read().get(common_dir) {
            return tips.clone();
        }
        let tips: Arc<[ObjectId]> = read_tips(common_dir, self.loaded_at).into();
        let mut all = self.history.tips.write();
        if all.len() >= MAX_CACHED {
            return tips;
        }
        all.entry(common_dir.to_owned()).or_insert(tips).clone()
    }

    /// Whether a commit from before the run has such a version of `path`.
    pub(crate) fn was_committed(&self, path: &Path, wanted: Wanted<'_>) -> bool {
        let Some(top) = path.ancestors().skip(1).find(|above| above.join(".git").exists()) else {
            return false;
        };
        // A folder that exists only in the run's stage may be a working tree, unseen from here.
        let staged = path.ancestors().skip(1).take_while(|above| !above.exists());
        [top].into_iter().chain(staged).any(|top| self.was_committed_under(top, path, wanted))
    }

    fn was_committed_under(&self, top: &Path, path: &Path, wanted: Wanted<'_>) -> bool {
        let Ok(relative) = path.strip_prefix(top) else { return false };
        if relative.starts_with(".git") || self.zone(path) != Zone::Workspace {
            return false;
        }
        self.repositories_for(top)
            .iter()
            .any(|common_dir| self.search_cached(common_dir, relative, wanted))
    }

    /// The common directories whose commits a checkout at `top` may come from: its own, the
    /// workspace's, and that of the user's repository which it was cloned from.
    fn repositories_for(&self, top: &Path) -> Vec<PathBuf> {
        let own = Repository::at(top);
        let origin = own.as_ref().and_then(|own| own.setting("remote.origin.url"));
        let origin =
            origin.and_then(|url| Path::new(url.trim_start_matches("file://")).canonicalize().ok());
        let mut found: Vec<_> = own.map(|own| own.common_dir).into_iter().collect();
        found.extend(
            self.layout.repository.as_ref().map(|repository| repository.common_dir.clone()),
        );
        // An earlier run may have left any commit in a scratch folder.
        if let Some(origin) = origin
            && self.zone(&origin) != Zone::Scratch
        {
            found.push(Repository::at(&origin).map_or(origin, |repository| repository.common_dir));
        }
        found.dedup();
        found
    }

    fn search_cached(&self, common_dir: &Path, relative: &Path, wanted: Wanted<'_>) -> bool {
        let key = Sha256::digest(format!("{common_dir:?} {relative:?} {wanted:?}")).into();
        if let Some(found) = self.history.results.read().get(&key) {
            return *found;
        }
        let tips = self.tips_of(common_dir);
        if tips.is_empty() {
            return false;
        }
        let Some(git) = self.find_trusted_program("git") else { return false };
        let searched = Objects::open(&git, common_dir)
            .and_then(|mut objects| search(&mut objects, &tips, relative, wanted));
        let found = searched.unwrap_or_else(|error| {
            log::warn!("cannot search the commits of {}: {error}", common_dir.display());
            false
        });
        let mut results = self.history.results.write();
        if results.len() >= MAX_CACHED {
            results.clear();
        }
        results.insert(key, found);
        found
    }
}

/// The commits that refs name, with the checked-out ones first.
fn read_tips(common_dir: &Path, run_began: SystemTime) -> Vec<ObjectId> {
    let read_if_old = |file: &Path| {
        let content = read_regular(file)?;
        // Looking afterwards also notices a change during the read.
        let metadata = file.symlink_metadata().ok()?;
        if !metadata.is_file() || !is_older_than(&metadata, run_began) {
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

    // Older stashes, and what a reset left behind, are only in a reflog. Its lines start `OLD NEW`.
    for reflog in ["logs/refs/stash", "logs/HEAD"] {
        let text = read_if_old(&common_dir.join(reflog)).unwrap_or_default();
        let latest = text.lines().rev().take(MAX_REFLOG_ENTRIES);
        ids.extend(latest.filter_map(|line| parse_id(line.split(' ').nth(1)?)));
    }
    ids.truncate(MAX_COMMITS);
    ids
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
