//! `details.json`: what is known of a run besides `run.json`. Runs of format 1 have none.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reins_history::Bytes;
use reins_model::{Retention, text};
use serde::{Deserialize, Serialize};

use crate::RunInfo;

pub const FILE: &str = "details.json";
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Details {
    pub version: u32,
    pub name: Option<String>,
    pub workspace: Option<Bytes>,
    pub workspace_identity: Option<FolderIdentity>,
    /// The git folder that the workspace shares with other worktrees.
    #[serde(default)]
    pub repository: Option<Bytes>,
    pub directory: Bytes,
    #[serde(default)]
    pub is_staged: bool,
    pub retention: Option<Retention>,
}

impl Details {
    /// The details of a run that has only `run.json`, where invalid UTF-8 is escaped.
    pub fn from_info(info: &RunInfo) -> Self {
        Self {
            version: VERSION,
            name: None,
            workspace: info.workspace.as_deref().map(|text| recorded_path(text).as_path().into()),
            workspace_identity: None,
            repository: None,
            directory: recorded_path(&info.directory).as_path().into(),
            is_staged: false,
            retention: None,
        }
    }
}

/// The path that a record's text stands for. A name may really contain `\xff`, so one that exists
/// as it is written wins.
pub fn recorded_path(recorded: &str) -> PathBuf {
    if !recorded.contains('\\') || Path::new(recorded).exists() {
        return recorded.into();
    }
    text::to_path(recorded)
}

/// Recognises a folder after it has been renamed. Inode numbers are reused, hence the birth time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FolderIdentity {
    inode: u64,
    created: SystemTime,
}

impl FolderIdentity {
    /// `None` where the filesystem keeps no birth time.
    pub fn of(folder: &Path) -> Option<Self> {
        let metadata = folder.metadata().ok()?;
        Some(Self { inode: metadata.ino(), created: metadata.created().ok()? })
    }
}
