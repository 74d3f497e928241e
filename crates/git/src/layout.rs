//! Where a repository's parts are.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use reins_model::canonical;

use crate::config::setting_in;
use crate::files::read_regular;
use crate::part::Part;

/// The git directory of a working tree, or a file that names it.
pub const DOT_GIT: &str = ".git";

/// A working tree and its git directories.
#[derive(Clone, Debug)]
pub struct Repository {
    /// The top folder of the working tree.
    pub top: PathBuf,
    /// Holds the working tree's `HEAD` and index.
    pub git_dir: PathBuf,
    /// Holds objects, refs, hooks and settings, which linked working trees share.
    pub common_dir: PathBuf,
}

impl Repository {
    /// The repository whose working tree starts at `top`.
    pub fn at(top: &Path) -> Option<Self> {
        let git_dir = match follow(top, DOT_GIT, "gitdir:") {
            Some(elsewhere) => elsewhere,
            None => top.join(DOT_GIT).canonicalize().ok()?,
        };
        let common_dir = follow(&git_dir, "commondir", "").unwrap_or_else(|| git_dir.clone());
        if !git_dir.join("HEAD").is_file() || !common_dir.join("objects").is_dir() {
            return None;
        }
        Some(Self { top: top.to_owned(), git_dir, common_dir })
    }

    /// The nearest repository that holds `folder`. The search stops below `home`.
    pub fn around(folder: &Path, home: &Path) -> Option<Self> {
        folder
            .ancestors()
            .take_while(|above| *above == folder || !home.starts_with(above))
            .find_map(Self::at)
    }

    /// The main working tree, or the bare repository, if that lists this as a linked worktree.
    pub fn main_tree(&self) -> Option<&Path> {
        let is_listed = self.git_dir.parent()? == self.common_dir.join("worktrees")
            && follow(&self.git_dir, "gitdir", "")? == self.top.join(DOT_GIT);
        if !is_listed {
            return None;
        }
        if self.common_dir.ends_with(DOT_GIT) {
            self.common_dir.parent()
        } else {
            Some(&self.common_dir)
        }
    }

    /// The last value of a key, in lower case, in the repository's own settings.
    pub fn setting(&self, key: &str) -> Option<String> {
        setting_in(&self.common_dir.join("config"), key)
    }
}

/// The folder that a file such as `.git` or `commondir` names.
fn follow(folder: &Path, file: &str, prefix: &str) -> Option<PathBuf> {
    let content = read_regular(&folder.join(file))?;
    let target = content.strip_prefix(prefix.as_bytes())?.trim_ascii();
    folder.join(OsStr::from_bytes(target)).canonicalize().ok()
}

/// Whether a path is, or is in, a `.git`. As for git itself, the letter case does not matter.
pub fn is_inside_git_folder(path: &Path) -> bool {
    canonical::names(path).any(|name| name.eq_ignore_ascii_case(DOT_GIT))
}

/// A file that decides what git runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// A program that git runs.
    Hook,
    /// Settings, which can name a program.
    Config,
    /// Settings, if their folder is a bare repository. Its name does not say.
    ConfigIfBare,
    /// Leads git to another repository's hooks and settings.
    Pointer,
}

/// What git would take a file for, going by names alone. A submodule's name can be of any depth.
pub fn control_of(path: &Path) -> Option<Control> {
    let folder = canonical::parent(path)?;
    let control = match canonical::name(path).as_bytes() {
        _ if canonical::name(folder) == "hooks" => Control::Hook,
        b"config" | b"config.worktree" => Control::Config,
        // Each linked worktree has one.
        b"commondir" if !folder.parent()?.ends_with("worktrees") => Control::Pointer,
        _ => return None,
    };
    let is_git_dir = |folder: &&Path| folder.as_os_str().as_bytes().ends_with(DOT_GIT.as_bytes());
    let Some(git_dir) = folder.ancestors().find(is_git_dir) else {
        return path.ends_with("config").then_some(Control::ConfigIfBare);
    };
    let inner = path.strip_prefix(git_dir).ok()?;
    let names = Vec::from_iter(inner.iter().map(OsStr::as_bytes));
    // A submodule's branch may be called `config` too.
    let is_data = |pair: &[&[u8]]| {
        matches!(pair, [b"refs", b"heads" | b"tags" | b"remotes"] | [b"objects", b"pack"])
    };
    let is_read_by_git = match names[..] {
        [_] | [b"hooks", _] => true,
        [b"modules" | b"worktrees", ..] => !names.windows(2).any(is_data),
        _ => false,
    };
    is_read_by_git.then_some(control)
}

/// The outermost `.git` that a path is, or is in.
pub fn dot_git_of(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|folder| folder.ends_with(DOT_GIT)).last()
}

/// The git directory of a loose object or a pack, or of a temporary file beside those.
pub fn git_dir_of_object(path: &Path) -> Option<&Path> {
    let folder = path.parent()?;
    let name = folder.file_name()?.as_bytes();
    let is_fan_out = name.len() == 2 && name.iter().all(u8::is_ascii_hexdigit);
    let store = folder.parent().filter(|store| store.ends_with("objects"))?;
    if is_fan_out || name == b"pack" { store.parent() } else { None }
}

/// Whether [`git_dir_of_object`] knows it.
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
    if memchr::memmem::find(bytes, b".git/").is_none() || is_lock(path) {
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

/// The git directory that the `.git` file at `path` names.
pub fn linked_git_dir(path: &Path, text: &[u8]) -> Option<PathBuf> {
    let named = OsStr::from_bytes(text.strip_prefix(b"gitdir:")?.trim_ascii());
    path.parent()?.join(named).canonicalize().ok()
}

/// The top of the nearest working tree above a path.
pub fn work_tree_of(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|folder| folder.join(DOT_GIT).exists())
}

/// The existing git directory that a path is in, and what the path is there.
pub fn part_of(path: &Path) -> Option<(&Path, Part)> {
    if !is_inside_git_folder(path) {
        return None;
    }
    let is_git_dir = |folder: &&Path| {
        folder.join("HEAD").is_file()
            && (folder.join("objects").is_dir() || folder.join("commondir").is_file())
    };
    let git_dir = path.ancestors().skip(1).find(is_git_dir)?;
    Some((git_dir, Part::of(path.strip_prefix(git_dir).ok()?)))
}

/// Whether a file of git's is the lock on another, which it is about to replace.
pub fn is_lock(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b".lock")
}

/// The lock that git takes to replace a file.
pub fn lock_of(path: &Path) -> PathBuf {
    path.with_added_extension("lock")
}

/// Whether a write to this path may be no more than `git status` refreshing the index.
pub fn is_refresh(path: &Path) -> bool {
    (is_lock(path) || path.ends_with("index")) && is_inside_git_folder(path)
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
}
