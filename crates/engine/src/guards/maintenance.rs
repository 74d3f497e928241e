//! Signs the log as it grows, ends bursts of appends, records the questions that nobody waits for
//! any more, and follows edits to the user's rules.

use std::sync::Arc;
use std::time::Duration;

use reins_history::Recorder;
use reins_model::Record;

use crate::decide::RunContext;
use crate::support::{OrWarn, Shutdown, Watcher};

const INTERVAL: Duration = Duration::from_millis(500);

pub struct Maintenance {
    pub run: Arc<RunContext>,
    pub recorder: Arc<Recorder>,
}

impl Maintenance {
    fn reload_rules(&self) {
        let line = match self.run.policy.rules.reload() {
            Ok(false) => return,
            Ok(true) => {
                "your policy changed: its rules count now, and its other keys from the next run"
                    .into()
            }
            Err(error) => format!("the old rules stay in force: {error}"),
        };
        self.run.decider.note(&mut Record::note("policy", line.as_str()));
        self.run.decider.rules_changed();
        self.run.reporter.warn(line);
    }
}

impl Watcher for Maintenance {
    const NAME: &'static str = "maintenance";

    fn run(&self, shutdown: &Shutdown) {
        while shutdown.sleep(INTERVAL) {
            self.run.decider.record_abandoned_questions();
            self.reload_rules();
            self.run.log.sign_if_due().or_warn(&self.run.reporter, "sign the log");
            self.recorder.end_burst().or_warn(&self.run.reporter, "unlock the journal for undo");
        }
    }
}
