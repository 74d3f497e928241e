//! What became of the runs that a page has shown. Each is worked out again only when it has changed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_store::{RunDir, RunOutcome, Stamp};

const MAX_CACHED: usize = 500;
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Outcomes(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    by_id: HashMap<String, Known>,
    checked_at: Option<Instant>,
    revision: u64,
}

struct Known {
    run: RunDir,
    stamp: Stamp,
    outcome: RunOutcome,
}

impl Outcomes {
    pub fn of(&self, run: &RunDir) -> RunOutcome {
        // Its journal changes all the time.
        if run.is_live() {
            return run.outcome();
        }
        let stamp = run.changes_stamp();
        if let Some(known) = self.0.lock().by_id.get(run.id())
            && known.stamp == stamp
        {
            return known.outcome.clone();
        }
        let outcome = run.outcome();
        let mut cache = self.0.lock();
        if cache.by_id.len() == MAX_CACHED {
            cache.by_id.clear();
        }
        let known = Known { run: run.clone(), stamp, outcome: outcome.clone() };
        if cache.by_id.insert(run.id().to_owned(), known).is_some() {
            cache.revision += 1;
        }
        outcome
    }

    /// Grows when one of those runs has been undone, redone, applied, discarded or collected.
    pub fn revision(&self) -> u64 {
        let mut cache = self.0.lock();
        if cache.checked_at.is_none_or(|time| time.elapsed() > CHECK_INTERVAL) {
            cache.checked_at = Some(Instant::now());
            let count = cache.by_id.len();
            cache.by_id.retain(|_, known| known.stamp == known.run.changes_stamp());
            cache.revision += (count - cache.by_id.len()) as u64;
        }
        cache.revision
    }
}
