//! What the policy has to say about a stage that is applied: which files deserve a look, and
//! which stay out of a commit.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use reins_model::{Action, Change, Verdict, text};
use reins_policy::{Options, Places, Policy};
use reins_store::{Changes, Difference, RunDir};
use reins_supervisor::evidence::{self, Files};

use anyhow::Result;

const MAX_SETTINGS_BYTES: usize = 8 << 20;
const MAX_SUBJECT_BYTES: usize = 64;

/// The policy of a staged run's workspace, as it is now.
pub struct StageReview<'a> {
    run: &'a RunDir,
    policy: Policy,
}

impl<'a> StageReview<'a> {
    /// Loads the policy.
    pub fn new(run: &'a RunDir) -> Result<Self> {
        let layers = run.stage()?.map(|stage| stage.layers()).unwrap_or_default();
        let staged = layers.into_iter().map(|layer| layer.real);
        let is_added = |root: &PathBuf| root != run.base() && root.is_dir();
        let options = Options {
            workspace: Some(run.base().to_owned()),
            added_folders: staged.filter(is_added).collect(),
            ..Options::default()
        };
        Ok(Self { run, policy: reins_engine::load_policy(&options, &Places::find()?)? })
    }

    /// The files of a plan that a person should look at before anything runs them, and why.
    pub fn doubts(&self, changes: &Changes, plan: &[Difference]) -> Vec<(PathBuf, String)> {
        let doubt = |file: &Difference| Some((file.path.clone(), self.doubt(changes, file)?));
        plan.iter().filter_map(doubt).collect()
    }

    /// Commits what was applied, on the current branch.
    pub fn commit(&self, applied: &[Difference]) -> Result<()> {
        let files = applied.iter().filter(|difference| !difference.is_directory());
        let paths: BTreeSet<_> = files.map(|file| file.path.clone()).collect();
        // An earlier apply's folder knows an older HEAD.
        if self.run.git_folder().exists() {
            std::fs::remove_dir_all(self.run.git_folder())?;
        }
        let mut committer = reins_engine::committer(&self.policy, self.run)?;
        let title = self.run.first_prompt().unwrap_or_else(|| self.run.info.command.clone());
        let subject = text::shortened(&title, MAX_SUBJECT_BYTES);
        let message = format!("{}\n\nReins-Run: {}\n", text::shown(&*subject), self.run.id());
        let is_secret = |path: &Path| self.policy.is_secret_file(path, &Files);
        if committer.commit(&paths, &message, &is_secret)? && !committer.is_last_commit_empty()? {
            committer.advance_branch(&paths)?;
            std::fs::write(self.run.applied_commit_marker(), "")?;
        }
        Ok(())
    }

    fn doubt(&self, changes: &Changes, difference: &Difference) -> Option<String> {
        let path = &difference.path;
        let staged = changes.staged_path(difference)?;
        let judgement = self.policy.judge(&Action::Write { path, change: Change::Content }, &Files);
        if judgement.verdict == Verdict::Allow {
            return None;
        }
        if !self.policy.is_settings_file(path) {
            return Some(judgement.why().to_owned());
        }
        let old = evidence::content(path, MAX_SETTINGS_BYTES).unwrap_or_default();
        let new = evidence::content(&staged, MAX_SETTINGS_BYTES);
        self.policy.new_program_setting(path, &old, new.as_deref())
    }
}
