//! `--max-time`.

use std::sync::Arc;
use std::time::Duration;

use reins_supervisor::Tree;
use rustix::process::Signal;

use super::{Shutdown, Watcher};
use crate::report::Reporter;

/// How long a command has to end by itself once its time is up.
const GRACE: Duration = Duration::from_secs(5);

pub struct Deadline {
    pub time: Duration,
    pub tree: Arc<Tree>,
    pub reporter: Arc<Reporter>,
}

impl Watcher for Deadline {
    const NAME: &'static str = "deadline";

    fn run(&self, shutdown: &Shutdown) {
        if !shutdown.sleep(self.time) {
            return;
        }
        let seconds = self.time.as_secs_f64();
        self.reporter.warn(format!("the run has had its {seconds} s of --max-time"));
        self.tree.signal(Signal::TERM);
        if shutdown.sleep(GRACE) {
            self.tree.signal(Signal::KILL);
        }
    }
}
