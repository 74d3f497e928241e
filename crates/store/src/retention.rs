//! Removes old saved contents. Each run is measured against its own limits, so that no project's
//! settings can cost another its history.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reins_model::Retention;
use reins_sys::LogError;

use crate::{Error, Result, RunDir, Runs};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// The runs of one workspace together keep this many times `max_saved_size`.
const RUNS_PER_WORKSPACE: u64 = 4;
/// In the state folder. Its modification time is that of the last automatic collection.
const STAMP_FILE: &str = "collected";

/// What [`Runs::collect`] is to remove.
#[derive(Clone, Copy, Debug, Default)]
pub struct Collection {
    /// An age that replaces each run's own `keep_saved_days`.
    pub older_than_days: Option<u32>,
    /// Whether old runs lose their logs as well.
    pub includes_logs: bool,
    /// For runs that stored no limits. It can only extend the default.
    pub fallback: Retention,
}

/// What was removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Collected {
    /// From how many runs.
    pub runs: usize,
    /// The disk space that it took.
    pub bytes: u64,
}

impl Runs {
    /// Removes the history of each ended run that is too old, or that newer runs of its workspace
    /// leave no room for. A run with a stage is left alone.
    pub fn collect(&self, collection: &Collection) -> Result<Collected> {
        self.collect_with_minimum_age(collection, Duration::ZERO)
    }

    /// Collects, unless that was done in the last day. `fallback` is as in [`Collection`].
    pub fn collect_if_due(&self, fallback: Retention) {
        let stamp = self.root.join(STAMP_FILE);
        let last = stamp.metadata().and_then(|metadata| metadata.modified());
        if last.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < DAY)) {
            return;
        }
        if std::fs::write(stamp, "\n").log_error("note a collection").is_some() {
            let collection = Collection { fallback, ..Collection::default() };
            self.collect_with_minimum_age(&collection, DAY).log_error("remove old histories");
        }
    }

    fn collect_with_minimum_age(
        &self,
        collection: &Collection,
        minimum_age: Duration,
    ) -> Result<Collected> {
        let default = Retention::default();
        let fallback = Retention {
            max_saved_size: collection.fallback.max_saved_size.max(default.max_saved_size),
            keep_saved_days: collection.fallback.keep_saved_days.max(default.keep_saved_days),
        };
        let mut collected = Collected::default();
        let mut kept_by_workspace: HashMap<PathBuf, u64> = HashMap::new();
        for run in self.all().iter().rev() {
            if run.is_live() || run.stage_folder().exists() {
                continue;
            }
            let retention = run.retention().unwrap_or(fallback);
            let days = collection.older_than_days.unwrap_or(retention.keep_saved_days);
            let age = run.last_active().elapsed().unwrap_or_default();
            let is_old = age >= minimum_age.max(DAY * days);

            let kept = kept_by_workspace.entry(run.base().to_owned()).or_default();
            let size = size_of(&run.history_folder());
            let room = retention.max_saved_size.saturating_mul(RUNS_PER_WORKSPACE);
            let is_crowded_out = *kept > 0 && *kept + size > room;

            if is_old && collection.includes_logs {
                collected.bytes += run.remove()?;
            } else if (is_old || is_crowded_out) && run.history_folder().exists() {
                collected.bytes += run.remove_history()?;
            } else {
                *kept += size;
                continue;
            }
            collected.runs += 1;
        }
        Ok(collected)
    }
}

impl RunDir {
    /// Removes what the run saved, and returns the space that this frees. Its log stays.
    pub fn remove_history(&self) -> Result<u64> {
        if self.is_live() {
            return Err(Error::StillLive(self.title()));
        }
        let history = self.history_folder();
        if !history.exists() {
            return Ok(0);
        }
        let size = size_of(&history);
        std::fs::write(self.collected_marker(), "")?;
        std::fs::remove_dir_all(history)?;
        Ok(size)
    }

    /// Removes the run altogether, and returns the space that this frees.
    pub fn remove(&self) -> Result<u64> {
        if self.stage_folder().exists() {
            return Err(Error::HasStage(self.title()));
        }
        let size = self.remove_history()? + size_of(&self.folder);
        std::fs::remove_dir_all(&self.folder)?;
        Ok(size)
    }
}

/// The space that the files directly in a folder take. The holes of a sparse file take none.
fn size_of(folder: &Path) -> u64 {
    let entries = folder.read_dir().into_iter().flatten();
    let files = entries.filter_map(|entry| entry.ok()?.metadata().ok());
    files.map(|metadata| metadata.len().min(metadata.blocks() * 512)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NewRun;

    fn ended_run(runs: &Runs, workspace: &str, max_saved_size: u64, saved: usize) -> RunDir {
        let mut new = NewRun::new(Path::new(workspace), "true", "generic");
        new.retention.max_saved_size = max_saved_size;
        let (run, _) = runs.create(&new).unwrap();
        std::fs::create_dir(run.history_folder()).unwrap();
        std::fs::write(run.history_folder().join("pack"), vec![1; saved]).unwrap();
        run
    }

    #[test]
    fn a_small_limit_removes_only_the_history_of_runs_that_had_it() {
        let state = tempfile::tempdir().unwrap();
        let runs = Runs::new(state.path().to_owned());
        let thesis = ended_run(&runs, "/thesis", 1 << 30, 50_000);
        let generous = ended_run(&runs, "/toy", 1 << 30, 10);
        let strict: Vec<_> = (0..6).map(|_| ended_run(&runs, "/toy", 1000, 1000)).collect();
        ended_run(&runs, "/other", 1 << 30, 50_000);

        runs.collect_if_due(Retention { max_saved_size: 0, keep_saved_days: 0 });
        assert!(thesis.history_folder().exists());
        assert!(generous.history_folder().exists());
        let kept: Vec<_> = strict.iter().map(|run| run.history_folder().exists()).collect();
        assert_eq!(kept, [false, false, true, true, true, true]);
    }

    #[test]
    fn logs_go_only_when_asked() {
        let state = tempfile::tempdir().unwrap();
        let runs = Runs::new(state.path().to_owned());
        ended_run(&runs, "/project", 1000, 100);
        let mut collection = Collection { older_than_days: Some(0), ..Collection::default() };
        assert_eq!(runs.collect(&collection).unwrap(), Collected { runs: 1, bytes: 100 });
        assert_eq!(runs.all().len(), 1);
        collection.includes_logs = true;
        runs.collect(&collection).unwrap();
        assert!(runs.all().is_empty());
    }
}
