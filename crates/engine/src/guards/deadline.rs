//! `--max-time`.

use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;

use crate::decide::RunContext;
use crate::support::{Shutdown, Watcher};

/// How long a command has to end by itself once its time is up.
const GRACE: Duration = Duration::from_secs(5);

pub struct Deadline {
    pub run: Arc<RunContext>,
    pub time: Duration,
}

impl Watcher for Deadline {
    const NAME: &'static str = "deadline";

    fn run(&self, shutdown: &Shutdown) {
        if !shutdown.sleep(self.time) {
            return;
        }
        let seconds = self.time.as_secs_f64();
        self.run.reporter.warn(format!("the run has had its {seconds} s of --max-time"));
        self.run.tree.signal(Signal::TERM);
        if shutdown.sleep(GRACE) {
            self.run.tree.signal(Signal::KILL);
        }
    }
}
