//! `run.json`, and whether a run is over.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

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
