//! `--stage` and `--resume`.

use reins_history::Stage;
use reins_policy::{Policy, Zone};
use reins_store::{RunDir, Runs, StageEnding};

use crate::support::{Attempt, Error};

/// Makes the run's stage, or opens that of the run `resumed`.
pub fn open_stage(
    policy: &Policy,
    runs: &Runs,
    run: &RunDir,
    resumed: Option<&str>,
) -> Result<Stage, Error> {
    if policy.settings.workspace.is_none() {
        return Err(Error::Setting("--stage needs a workspace".into()));
    }
    if let Some(resumed) = resumed {
        return Ok(run.resume_stage(&runs.find(resumed)?)?);
    }
    let all_roots = policy.roots(Zone::Workspace);
    let mut roots = all_roots.clone();
    roots.retain(|root| !all_roots.iter().any(|other| root != other && root.starts_with(other)));
    Stage::create(&run.stage_folder(), &roots).attempt("make the stage")
}

/// Leaves word with the run `resumed` that `run` has its stage.
pub fn note_resumed(runs: &Runs, run: &RunDir, resumed: Option<&str>) {
    if let Some(earlier) = resumed.and_then(|name| runs.find(name).ok()) {
        earlier.note_stage_ending(StageEnding::Resumed { by: run.id().to_owned() });
    }
}
