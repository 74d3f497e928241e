//! Recognises build output: folders with a known name, or with a `CACHEDIR.TAG`.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use foldhash::HashMap;
use parking_lot::Mutex;
use reins_model::canonical;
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
    /// The answer for each folder. `rm -r` may remove a tag before the rest.
    folders: Mutex<HashMap<OsString, bool>>,
}

impl Rebuildable {
    pub fn new(workspace: Option<&Path>) -> Self {
        let workspace = workspace.map(Path::to_owned);
        Self { workspace, started: SystemTime::now(), folders: Mutex::default() }
    }

    pub fn contains(&self, path: &Path) -> bool {
        canonical::parent(path).is_some_and(|folder| self.covers(folder))
    }

    pub fn covers(&self, folder: &Path) -> bool {
        if let Some(answer) = self.folders.lock().get(folder.as_os_str()) {
            return *answer;
        }
        let answer = self.inspect(folder);
        let mut folders = self.folders.lock();
        if folders.len() >= MAX_REMEMBERED {
            // What is beneath a folder of output is known again from that one.
            let tops = folders.iter().filter(|(folder, is_output)| {
                let parent = Path::new(folder).parent().unwrap_or(Path::new("/"));
                **is_output && folders.get(parent.as_os_str()) != Some(&true)
            });
            *folders = tops.map(|(folder, _)| (folder.clone(), true)).collect();
        }
        folders.insert(folder.into(), answer);
        answer
    }

    fn inspect(&self, folder: &Path) -> bool {
        let inner = self.workspace.as_ref().and_then(|top| folder.strip_prefix(top).ok());
        let Some((inner, name)) = inner.and_then(|inner| Some((inner, inner.file_name()?))) else {
            return false;
        };
        // A repository is never build output, though a branch may be called `target`.
        !reins_git::is_inside_git_folder(inner)
            && (is_rebuildable_folder(name)
                || self.contains(folder)
                || folder.join(TAG).exists() && self.has_valid_tag(folder) == Some(true))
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
