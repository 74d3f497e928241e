//! The programs that reins itself runs, unsupervised.

use reins_git::Committer;
use reins_policy::Policy;
use reins_store::RunDir;

use super::error::{Attempt, Error};
pub use super::probes::trusted_program;

/// Makes commits in the repository of the run's workspace.
pub fn committer(policy: &Policy, run: &RunDir) -> Result<Committer, Error> {
    let cannot_commit = |why| Error::Setting(format!("cannot commit to git: {why}"));
    let Some(workspace) = &policy.settings.workspace else {
        return Err(cannot_commit("this run has no workspace"));
    };
    let git =
        trusted_program(policy, "git").ok_or_else(|| cannot_commit("git is not installed"))?;
    Committer::new(git, workspace, run.git_folder(), run.id()).attempt("commit to git")
}
