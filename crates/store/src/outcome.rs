//! What became of a run's work.

use reins_history::{SessionKind, UndoRequest};
use reins_sys::LogError;
use serde::Serialize;

use crate::{Changes, ChangesKind, Result, RunDir, StageEnding};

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
}

fn taken_back(changes: &Changes) -> Result<TakenBack> {
    let left = changes.preview(&UndoRequest::default())?;
    let has_files = left.differences.iter().any(|file| !file.is_gits_own() && !file.is_directory());
    Ok(if has_files || !left.refs.is_empty() { TakenBack::Part } else { TakenBack::All })
}
