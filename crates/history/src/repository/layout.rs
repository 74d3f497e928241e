//! What the names in a git directory mean, as gitrepository-layout(5) describes them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// The parts of a git directory that undo treats differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Objects,
    Refs,
    Logs,
    Index,
    /// The state of a merge, rebase, cherry-pick or bisection that is under way.
    Operation,
    /// Rewritten by everyday commands, and of no lasting worth.
    Scratch,
    /// Other files may depend on it, so it is restored but never removed.
    AddOnly,
    /// Settings, hooks and whatever else, which are undone like any file.
    Other,
}

/// By the first name inside the git directory. One that ends in `*` is a prefix.
const PARTS: [(Part, &[&str]); 7] = [
    (Part::Objects, &["objects"]),
    (Part::Refs, &["HEAD", "refs", "packed-refs", "reftable"]),
    (Part::Logs, &["logs"]),
    (Part::Index, &["index"]),
    (
        Part::Operation,
        &[
            "MERGE_*",
            "CHERRY_PICK_HEAD",
            "REVERT_HEAD",
            "REBASE_HEAD",
            "BISECT_*",
            "rebase-*",
            "sequencer",
        ],
    ),
    (
        Part::Scratch,
        &[
            "AUTO_MERGE",
            "COMMIT_EDITMSG",
            "FETCH_HEAD",
            "ORIG_HEAD",
            "SQUASH_MSG",
            "TAG_EDITMSG",
            "gc.*",
        ],
    ),
    (Part::AddOnly, &["shallow", "sharedindex.*", "lfs", "annex"]),
];

impl Part {
    /// `inner` is relative to the git directory.
    pub fn of(inner: &Path) -> Self {
        if inner == Path::new("info/refs") {
            return Self::Scratch;
        }
        let first = inner.iter().next().unwrap_or_default().as_bytes();
        let matches = |pattern: &&str| match pattern.strip_suffix('*') {
            Some(prefix) => first.starts_with(prefix.as_bytes()),
            None => first == pattern.as_bytes(),
        };
        let listed = PARTS.iter().find(|(_, patterns)| patterns.iter().any(matches));
        listed.map_or(Self::Other, |(part, _)| *part)
    }
}

/// Whether a path is, or is in, a `.git`. As for git itself, the letter case does not matter.
pub fn is_inside_git_folder(path: &Path) -> bool {
    path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

/// The git directory of a loose object or a pack, or of a temporary file beside those.
pub fn git_dir_of_object(path: &Path) -> Option<&Path> {
    let folder = path.parent()?;
    let name = folder.file_name()?.as_bytes();
    let is_fan_out = name.len() == 2 && name.iter().all(u8::is_ascii_hexdigit);
    let store = folder.parent().filter(|store| store.ends_with("objects"))?;
    if is_fan_out || name == b"pack" { store.parent() } else { None }
}

pub fn looks_like_object(path: &Path) -> bool {
    git_dir_of_object(path).is_some()
}

/// Whether a file under `objects` holds objects or leads to them, rather than being a cache.
pub fn holds_objects(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_object = name.starts_with(b"pack-") || name.iter().all(u8::is_ascii_hexdigit);
    is_object && looks_like_object(path) || path.ends_with("info/alternates")
}

/// The git directory of a ref, a `HEAD` or an index, going by names alone.
pub fn git_dir_of_ref(path: &Path) -> Option<&Path> {
    let bytes = path.as_os_str().as_bytes();
    // Most paths stop here, and this runs for every change.
    if memchr::memmem::find(bytes, b".git/").is_none() || bytes.ends_with(b".lock") {
        return None;
    }
    let is_git_dir = |folder: &&Path| {
        folder.as_os_str().as_bytes().ends_with(b".git")
            || folder.parent().is_some_and(|parent| parent.ends_with("worktrees"))
            || folder.join("objects").is_dir() && folder.join("HEAD").is_file()
    };
    let is_head_or_index = path.ends_with("HEAD") || path.ends_with("index");
    let beside = path.parent().filter(|_| is_head_or_index);
    let above_refs = path.ancestors().skip(1).filter(|folder| folder.ends_with("refs"));
    beside.into_iter().chain(above_refs.filter_map(Path::parent)).find(is_git_dir)
}

/// The directory with the objects and branches, which a linked worktree shares with others.
pub fn common_dir(git_dir: &Path) -> &Path {
    let worktrees = git_dir.parent().filter(|parent| parent.ends_with("worktrees"));
    let is_own_repository = git_dir.as_os_str().as_bytes().ends_with(b".git");
    worktrees.filter(|_| !is_own_repository).and_then(Path::parent).unwrap_or(git_dir)
}

/// The ref that a symbolic ref such as `HEAD` names. It never leads out of `refs`.
pub fn symbolic_target(text: &[u8]) -> Option<PathBuf> {
    ref_name(text.strip_prefix(b"ref:")?.trim_ascii())
}

pub fn ref_name(name: &[u8]) -> Option<PathBuf> {
    let path = Path::new(OsStr::from_bytes(name));
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    if is_plain && name.starts_with(b"refs/") && !name.contains(&0) {
        Some(path.to_owned())
    } else {
        None
    }
}

/// The git directory that the `.git` file at `path` names.
pub fn linked_git_dir(path: &Path, text: &[u8]) -> Option<PathBuf> {
    let named = OsStr::from_bytes(text.strip_prefix(b"gitdir:")?.trim_ascii());
    path.parent()?.join(named).canonicalize().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refs_are_recognised_by_name() {
        let cases = [
            ("/w/.git/refs/heads/main", Some("/w/.git")),
            ("/w/.git/refs/heads/refs/index", Some("/w/.git")),
            ("/w/.git/worktrees/x/HEAD", Some("/w/.git/worktrees/x")),
            ("/w/bare.git/refs/tags/v1", Some("/w/bare.git")),
            ("/w/.git/refs/heads/main.lock", None),
            ("/w/.git/logs/refs/heads/main", None),
            ("/w/docs/refs/index", None),
        ];
        for (path, expected) in cases {
            assert_eq!(git_dir_of_ref(Path::new(path)), expected.map(Path::new), "{path}");
        }
    }

    #[test]
    fn a_symbolic_ref_cannot_lead_elsewhere() {
        assert_eq!(symbolic_target(b"ref: refs/heads/a\n"), Some("refs/heads/a".into()));
        assert_eq!(symbolic_target(b"ref: refs/../../secret\n"), None);
        assert_eq!(symbolic_target(b"ref: /etc/passwd\n"), None);
    }
}
