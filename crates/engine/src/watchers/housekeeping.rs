//! Signs the log as it grows, records the questions that nobody waits for any more, and follows
//! edits to the user's rules.

use std::sync::Arc;
use std::time::Duration;

use reins_audit::Log;
use reins_model::Record;
use reins_policy::Policy;
use reins_sys::LogError;

use super::{Shutdown, Watcher};
use crate::decide::Decider;
use crate::report::Reporter;

const INTERVAL: Duration = Duration::from_millis(500);

pub struct Housekeeping {
    pub log: Arc<Log>,
    pub decider: Arc<Decider>,
    pub policy: Arc<Policy>,
    pub reporter: Arc<Reporter>,
}

impl Housekeeping {
    fn reload_rules(&self) {
        let line = match self.policy.reload_rules() {
            Ok(false) => return,
            Ok(true) => {
                "your policy changed: its rules count now, and its other keys from the next run"
                    .into()
            }
            Err(error) => format!("the old rules stay in force: {error}"),
        };
        self.decider.note(&mut Record::note("policy", line.as_str()));
        self.decider.rules_changed();
        self.reporter.warn(line);
    }
}

impl Watcher for Housekeeping {
    const NAME: &'static str = "housekeeping";

    fn run(&self, shutdown: &Shutdown) {
        while shutdown.sleep(INTERVAL) {
            self.decider.record_abandoned_questions();
            self.reload_rules();
            self.log.sign_if_due().log_error("sign the log");
        }
    }
}
