//! Removes old saved contents. Logs stay.

use std::io;
use std::path::Path;
use std::time::Duration;

use reins_audit::{Run, Store};
use reins_policy::Settings;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Left where a run's history was.
const MARKER: &str = "history-removed";
/// All runs together keep this many times `max_saved_size`.
const RUNS_WORTH: u64 = 4;

#[derive(Default)]
pub struct Collected {
    pub runs: usize,
    pub bytes: u64,
}

pub fn is_collected(run: &Run) -> bool {
    run.folder.join(MARKER).exists()
}

fn size_of(folder: &Path) -> u64 {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.metadata().ok())
        .map(|facts| facts.len())
        .sum()
}

/// Removes the history of each ended run that is older than `days`, or that newer ones leave no
/// room for. With `logs`, the old runs go altogether. A run with a stage is left alone.
pub fn collect(store: &Store, settings: &Settings, days: u32, logs: bool) -> io::Result<Collected> {
    let (mut collected, mut kept) = (Collected::default(), 0);
    for run in store
        .runs()
        .iter()
        .rev()
        .filter(|run| !run.is_live() && !run.folder.join(reins_history::Stage::FOLDER).exists())
    {
        let history = run.folder.join(reins_history::FOLDER);
        let ended =
            run.ended().or(run.info.started.try_into().ok()).unwrap_or(std::time::UNIX_EPOCH);
        let (is_old, size) = (ended.elapsed().unwrap_or_default() >= DAY * days, size_of(&history));
        if is_old && logs {
            collected.bytes += size_of(&run.folder);
            std::fs::remove_dir_all(&run.folder)?;
        } else if history.exists()
            && (is_old || kept + size > settings.max_saved_size.0.saturating_mul(RUNS_WORTH))
        {
            std::fs::write(run.folder.join(MARKER), "")?;
            std::fs::remove_dir_all(history)?;
        } else {
            kept += size;
            continue;
        }
        collected = Collected { runs: collected.runs + 1, bytes: collected.bytes + size };
    }
    Ok(collected)
}

/// At most once a day.
pub fn collect_if_due(store: &Store, settings: &Settings) {
    let stamp = store.root.join("collected");
    let is_recent = stamp
        .metadata()
        .and_then(|facts| facts.modified())
        .is_ok_and(|time| time.elapsed().is_ok_and(|age| age < DAY));
    if !is_recent && std::fs::write(stamp, "\n").is_ok() {
        let _ = collect(store, settings, settings.keep_saved_days.max(1), false);
    }
}
