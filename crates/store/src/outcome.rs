//! What became of a run's work. `stage-ending.json` says where a stage went.

use std::fs;

use reins_history::{SessionKind, Stage, UndoRequest};
use reins_sys::LogError;
use serde::{Deserialize, Serialize};

use crate::{Changes, ChangesKind, Error, Result, RunDir};

const FILE: &str = "stage-ending.json";
const VERSION: u32 = 1;

/// Why a run no longer has its stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum StageEnding {
    /// All of it was brought in.
    Applied,
    /// What had not been applied was dropped.
    Discarded,
    /// Another run went on with it.
    Resumed {
        /// That run's id.
        by: String,
    },
    /// An earlier release did not note it.
    Unknown,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    ending: StageEnding,
}

/// How much of a run's work has been taken back, and not redone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TakenBack {
    /// Some of it stands.
    Part,
    /// No file or ref is left to undo.
    All,
}

/// What became of a run's work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct RunOutcome {
    /// `None` if it has its stage, or never had one.
    pub stage: Option<StageEnding>,
    /// Whether any of its stage has been applied.
    pub has_applied: bool,
    /// `None` if no undo stands, or if its journal cannot be read.
    pub taken_back: Option<TakenBack>,
    /// Whether what it saved has been removed.
    pub is_collected: bool,
}

impl RunDir {
    /// What became of its work, as far as that can be read.
    pub fn outcome(&self) -> RunOutcome {
        let mut outcome = RunOutcome { stage: self.stage_ending(), ..RunOutcome::default() };
        let Ok(changes) = self.changes() else { return outcome };
        outcome.is_collected = changes.kind() == ChangesKind::Collected;
        let sessions = changes.sessions().unwrap_or_default();
        outcome.has_applied = sessions.iter().any(|session| session.kind == SessionKind::Apply);
        if sessions.iter().any(|session| session.is_standing) {
            outcome.taken_back = taken_back(&changes).log_error("see what is left to undo");
        }
        outcome
    }

    /// Drops its stage, even a damaged one.
    pub fn discard_stage(&self) -> Result<()> {
        self.remove_stage(StageEnding::Discarded)
    }

    /// To be called before its stage goes. A full disk is no reason to keep the stage.
    pub fn note_stage_ending(&self, ending: StageEnding) {
        let json = serde_json::json!(Stored { version: VERSION, ending }).to_string();
        fs::write(self.folder.join(FILE), json).log_error("note what became of a stage");
    }

    pub(crate) fn remove_stage(&self, ending: StageEnding) -> Result<()> {
        if self.is_live() {
            return Err(Error::StillLive(self.title()));
        }
        if !self.stage_folder().exists() {
            return Err(Error::NoStage(self.title()));
        }
        self.note_stage_ending(ending);
        Ok(Stage::discard_in(&self.stage_folder())?)
    }

    fn stage_ending(&self) -> Option<StageEnding> {
        // A run that is starting has yet to make its stage, or to take it over.
        if !self.was_staged() || self.stage_folder().exists() || self.is_live() {
            return None;
        }
        let json = fs::read(self.folder.join(FILE)).unwrap_or_default();
        let stored = serde_json::from_slice::<Stored>(&json).ok();
        let known = stored.filter(|stored| stored.version <= VERSION);
        Some(known.map_or(StageEnding::Unknown, |stored| stored.ending))
    }
}

fn taken_back(changes: &Changes) -> Result<TakenBack> {
    let left = changes.preview(&UndoRequest::default())?;
    let has_files = left.differences.iter().any(|file| !file.is_gits_own() && !file.is_directory());
    Ok(if has_files || !left.refs.is_empty() { TakenBack::Part } else { TakenBack::All })
}
