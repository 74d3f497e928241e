//! `reins clone`: a run that did nothing, and holds a copy of another's stage.

use std::io::Write;

use reins_history::Stage;
use reins_sys::LogError;

use crate::{Error, NewRun, Result, RunDir, Runs};

impl Runs {
    /// Copies the stage of `source` into a new run, which has ended when this returns.
    pub fn clone_stage(&self, source: &RunDir, name: Option<&str>) -> Result<RunDir> {
        let stage = source.stage()?.ok_or_else(|| Error::NoStage(source.title()))?;
        let command = format!("reins clone --run {}", source.id());
        let mut new = NewRun::new(source.base(), &command, &source.info.profile);
        new.workspace = source.workspace();
        new.name = name;
        new.is_staged = true;
        new.retention = source.retention().unwrap_or_default();
        let (run, mut lifeline) = self.create(&new)?;
        let filled = stage
            .copy_to(&run.stage_folder())
            .and_then(|()| self.start_log(&run)?.finish(0))
            .and_then(|()| lifeline.write_all(b"\n"));
        if let Err(error) = filled {
            Stage::discard_in(&run.stage_folder()).log_error("remove half a stage");
            std::fs::remove_dir_all(&run.folder).log_error("remove a run's folder");
            return Err(error.into());
        }
        Ok(run)
    }
}
