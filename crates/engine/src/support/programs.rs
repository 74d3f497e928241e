//! The programs that reins itself runs, unsupervised.

use std::path::PathBuf;

use reins_history::Committer;
use reins_policy::{Policy, Zone};
use reins_store::RunDir;

use super::error::{Attempt, Error};

/// Finds a program on `PATH`, somewhere that the run cannot change.
pub fn installed(policy: &Policy, name: &str) -> Option<PathBuf> {
    let search_path = std::env::var_os("PATH")?;
    std::env::split_paths(&search_path)
        .filter_map(|folder| folder.join(name).canonicalize().ok())
        .find(|program| program.is_file() && policy.zone(program) == Zone::Outside)
}

/// Makes commits in the repository of the run's workspace.
pub fn committer(policy: &Policy, run: &RunDir) -> Result<Committer, Error> {
    let cannot_commit = |why| Error::Setting(format!("cannot commit to git: {why}"));
    let Some(workspace) = &policy.settings.workspace else {
        return Err(cannot_commit("this run has no workspace"));
    };
    let git = installed(policy, "git").ok_or_else(|| cannot_commit("git is not installed"))?;
    Committer::new(git, workspace, run.git_folder(), run.id()).attempt("commit to git")
}
