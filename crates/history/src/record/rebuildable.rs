//! Recognises build output: folders with a known name, or with a `CACHEDIR.TAG`.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustix::fs::OFlags;

use crate::saved::{Disk, reopen};

/// How a tag begins, by <https://bford.info/cachedir/>.
const SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";
const TAG: &str = "CACHEDIR.TAG";
const MAX_REMEMBERED: usize = 10_000;

static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let lines = include_str!("../../data/rebuildable.txt").lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
});

/// Whether a folder of this name holds build output.
pub fn is_rebuildable_folder(name: &OsStr) -> bool {
    NAMES.iter().any(|listed| name == *listed)
}

pub struct Rebuildable {
    workspace: Option<PathBuf>,
    started: SystemTime,
    /// Whether each folder is tagged. `rm -r` may remove the tag before the rest.
    tagged: Mutex<HashMap<PathBuf, bool>>,
}

impl Rebuildable {
    pub fn new(workspace: Option<&Path>) -> Self {
        let workspace = workspace.map(Path::to_owned);
        Self { workspace, started: SystemTime::now(), tagged: Mutex::default() }
    }

    pub fn contains(&self, path: &Path) -> bool {
        let Some(workspace) = &self.workspace else { return false };
        let Some(inner) = path.strip_prefix(workspace).ok().and_then(Path::parent) else {
            return false;
        };
        // A repository is never build output, though a branch may be called `target`.
        if reins_git::is_inside_git_folder(inner) {
            return false;
        }
        let mut folders = path.ancestors().skip(1).take(inner.iter().count());
        inner.iter().any(is_rebuildable_folder) || folders.any(|folder| self.is_tagged(folder))
    }

    fn is_tagged(&self, folder: &Path) -> bool {
        if let Some(answer) = self.tagged.lock().get(folder) {
            return *answer;
        }
        let answer = folder.join(TAG).exists() && self.has_valid_tag(folder) == Some(true);
        let mut tagged = self.tagged.lock();
        if tagged.len() >= MAX_REMEMBERED {
            tagged.retain(|_, is_tagged| *is_tagged);
        }
        tagged.insert(folder.to_owned(), answer);
        answer
    }

    /// A tag that the run has put into a folder from before the run does not count.
    fn has_valid_tag(&self, folder: &Path) -> Option<bool> {
        let tag = Disk::default().find(&folder.join(TAG)).ok()??;
        if !tag.metadata.is_file() {
            return None;
        }
        let mut start = [0; SIGNATURE.len()];
        reopen(&tag.file, OFlags::RDONLY).ok()?.read_exact(&mut start).ok()?;
        let is_old_tag = tag.metadata.modified().ok()? < self.started;
        let is_new_folder = folder.metadata().ok()?.created().is_ok_and(|born| born > self.started);
        Some(start == *SIGNATURE && (is_old_tag || is_new_folder))
    }
}
