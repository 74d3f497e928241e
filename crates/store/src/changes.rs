//! What a run changed, wherever that is kept.

use std::path::{Path, PathBuf};

use reins_history::{Difference, FileDiff, History, Moment, RestorePoint, Stage, Undone};

use crate::{Error, Result, RunDir};

/// Where a run's changes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangesKind {
    /// In the workspace, with the old contents saved.
    Journalled,
    /// In a stage, waiting to be applied.
    Staged,
    /// In the workspace. The old contents have been removed, so nothing can be shown or undone.
    Collected,
}

/// What [`Changes::undo`] is to take back. The default is the whole run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UndoRequest {
    /// What to go back to.
    pub moment: Moment,
    /// Only what is at or under these absolute paths, if there are any.
    pub paths: Vec<PathBuf>,
    /// Whether to overwrite other people's edits too, after saving them.
    pub force: bool,
}

impl Default for UndoRequest {
    fn default() -> Self {
        Self { moment: Moment::Start, paths: Vec::new(), force: false }
    }
}

/// Shows, undoes and applies one run's changes.
pub struct Changes {
    run: RunDir,
    stage: Option<Stage>,
}

impl Changes {
    pub(crate) fn open(run: &RunDir) -> Result<Self> {
        Ok(Self { run: run.clone(), stage: run.stage()? })
    }

    /// Where the changes are.
    pub fn kind(&self) -> ChangesKind {
        if self.stage.is_some() {
            ChangesKind::Staged
        } else if self.run.collected_marker().exists() {
            ChangesKind::Collected
        } else {
            ChangesKind::Journalled
        }
    }

    /// What the run has changed since `moment`, at or under `paths` if there are any.
    pub fn differences(&self, moment: Moment, paths: &[PathBuf]) -> Result<Vec<Difference>> {
        match &self.stage {
            Some(stage) if moment == Moment::Start => Ok(stage.differences(paths)?),
            Some(_) => Err(Error::StageHasNoPast),
            None => Ok(self.history()?.differences(moment, paths)?),
        }
    }

    /// How the content of one of the [`Changes::differences`] differs.
    pub fn diff(&self, difference: &Difference) -> Result<FileDiff> {
        Ok(reins_history::diff_in(&self.run.history_folder(), difference)?)
    }

    /// The agent's commands that changed something, oldest first.
    pub fn restore_points(&self) -> Result<Vec<RestorePoint>> {
        Ok(self.history()?.restore_points())
    }

    /// What [`Changes::undo`] would do.
    pub fn preview_undo(&self, request: &UndoRequest) -> Result<Vec<Difference>> {
        Ok(self.history()?.differences(request.moment, &request.paths)?)
    }

    /// Takes changes back. Whatever that removes or overwrites is saved first.
    pub fn undo(&self, request: &UndoRequest) -> Result<Undone> {
        if self.run.is_live() {
            return Err(Error::StillLive(self.run.title()));
        }
        Ok(self.history()?.undo(request.moment, &request.paths, request.force)?)
    }

    #[doc(hidden)]
    pub fn history(&self) -> Result<History> {
        if self.run.collected_marker().exists() {
            return Err(Error::Collected(self.run.title()));
        }
        let workspace: Option<&Path> = self.run.workspace();
        Ok(History::open(&self.run.history_folder(), workspace, self.run.ended())?)
    }
}
