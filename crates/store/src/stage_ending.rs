//! `stage-ending.json`: why a run no longer has its stage.

use std::fs;

use reins_history::Stage;
use reins_sys::LogError;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, RunDir};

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

impl RunDir {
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

    pub(crate) fn stage_ending(&self) -> Option<StageEnding> {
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
