//! `run.json`, and whether a run is over.

use std::fmt;
use std::path::Path;

use jiff::Timestamp;
use reins_audit::{Reader, with_path};
use reins_model::RecordKind;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

pub const VERSION: u32 = 1;

/// What a run is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunInfo {
    /// The version of the run's folder.
    pub version: u32,
    /// Twelve random hex digits.
    pub id: String,
    /// When it began.
    pub started: Timestamp,
    /// Its workspace, if it has one, as text: invalid UTF-8 is `\xNN`. `details.json` has
    /// the path itself.
    pub workspace: Option<String>,
    /// The directory that it began in.
    pub directory: String,
    /// Its command line, without secrets.
    pub command: String,
    /// The agent's profile.
    pub profile: String,
    /// Its supervisor.
    pub pid: u32,
}

impl RunInfo {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let json = std::fs::read(path).map_err(with_path(path))?;
        serde_json::from_slice(&json)
            .map_err(|cause| Error::Damaged { path: path.to_owned(), cause: cause.to_string() })
    }

    /// As much as the first record of the log in `folder` says.
    pub(crate) fn from_log(folder: &Path) -> Option<Self> {
        let mut log = Reader::open(folder).ok()?;
        let (start, _) = log.next_record().ok()??;
        if start.kind() != RecordKind::Start {
            return None;
        }
        let workspace = start.from.map(String::from);
        Some(Self {
            version: VERSION,
            id: String::new(),
            started: start.time,
            directory: workspace.clone().unwrap_or_default(),
            workspace,
            command: start.target.into(),
            profile: String::new(),
            pid: start.pid as u32,
        })
    }
}

/// Whether a run is over, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    /// It is still going.
    Live,
    /// It ended with this status.
    Finished(i32),
    /// Its supervisor died.
    Killed,
}

/// As lists and headings give it.
impl fmt::Display for RunState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finished(status) => write!(out, "exit {status}"),
            Self::Live | Self::Killed => out.write_str(self.as_str()),
        }
    }
}

impl RunState {
    /// The `state` of `reins runs`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Finished(_) => "finished",
            Self::Killed => "killed",
        }
    }
}
