//! Signs the log as it grows, and records the questions that nobody waits for any more.

use std::sync::Arc;
use std::time::Duration;

use reins_audit::Log;
use reins_sys::LogError;

use super::{Shutdown, Watcher};
use crate::decide::Decider;

const INTERVAL: Duration = Duration::from_millis(500);

pub struct Housekeeping {
    pub log: Arc<Log>,
    pub decider: Arc<Decider>,
}

impl Watcher for Housekeeping {
    const NAME: &'static str = "housekeeping";

    fn run(&self, shutdown: &Shutdown) {
        while shutdown.sleep(INTERVAL) {
            self.decider.record_abandoned_questions();
            self.log.tend().log_error("sign the log");
        }
    }
}
