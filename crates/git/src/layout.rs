//! Where a repository's parts are.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::config::setting_in;
use crate::files::read_regular;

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
        let git_dir = match follow(top, ".git", "gitdir:") {
            Some(elsewhere) => elsewhere,
            None => top.join(".git").canonicalize().ok()?,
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
