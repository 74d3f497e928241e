//! Secrets that appear under the bind of a running container.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use reins_containers::{Exposure, changed_at};
use reins_model::text::shown;
use reins_model::{Record, RecordKind};

use crate::decide::RunContext;
use crate::support::describe;

/// A file that changes later than this after the run last had it open may hold another's writes.
const WRITING_TIME: Duration = Duration::from_millis(500);
const MAX_WRITES: usize = 100_000;

#[derive(Default)]
pub struct Exposures {
    /// When the run last wrote each file. What it writes, it could give a container anyway.
    writes_of_run: Mutex<HashMap<PathBuf, SystemTime>>,
    /// The containers that go on, each with a secret that has been reported.
    reported: Mutex<HashSet<(String, PathBuf)>>,
}

impl Exposures {
    pub fn note_write_of_run(&self, path: &Path) {
        let mut writes = self.writes_of_run.lock();
        if writes.len() >= MAX_WRITES {
            writes.clear();
        }
        writes.insert(path.to_owned(), SystemTime::now());
    }

    pub fn is_written_by_run(&self, path: &Path) -> bool {
        let Some(written) = self.writes_of_run.lock().get(path).copied() else { return false };
        changed_at(path).is_some_and(|changed| changed <= written + WRITING_TIME)
    }

    pub fn report(&self, run: &RunContext, container: &str, secret: &Path, exposure: Exposure) {
        if exposure == Exposure::GoesOn
            && !self.reported.lock().insert((container.to_owned(), secret.to_owned()))
        {
            return;
        }
        let path = describe::path(&run.policy, secret);
        let line = match exposure {
            Exposure::Restarted => format!(
                "restarted the container {container}, because {path} was replaced and so lost its \
                 mask"
            ),
            Exposure::KilledUntilStarted => format!(
                "killed the container {container}, because {path} was replaced and so lost its \
                 mask. Start the container again"
            ),
            Exposure::KilledUntilCreated => format!(
                "killed the container {container}, because it could read the new secret in \
                 {path}. Create the container again"
            ),
            Exposure::GoesOn => format!(
                "the container {container} can read the new secret in {path}. Unless a container \
                 wrote that itself, create the container again"
            ),
        };
        run.decider.note(&mut Record::note(RecordKind::Container.as_str(), line.clone()));
        run.reporter.messages().add(format!("reins: {}", shown(&line)));
        run.reporter.warn(line);
    }
}
