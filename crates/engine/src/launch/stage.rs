//! `--stage` and `--resume`.

use reins_history::Stage;
use reins_policy::{Policy, Zone};
use reins_store::RunDir;

use crate::support::{Attempt, Error};

/// Makes the run's stage, or opens that of the run `resumed`.
pub fn open_stage(policy: &Policy, run: &RunDir, resumed: Option<&RunDir>) -> Result<Stage, Error> {
    if policy.settings.workspace.is_none() {
        return Err(Error::Setting("--stage needs a workspace".into()));
    }
    if let Some(resumed) = resumed {
        return Ok(run.resume_stage(resumed)?);
    }
    let all_roots = policy.roots(Zone::Workspace);
    let mut roots = all_roots.clone();
    roots.retain(|root| !all_roots.iter().any(|other| root != other && root.starts_with(other)));
    Stage::create(&run.stage_folder(), &roots).attempt("make the stage")
}
