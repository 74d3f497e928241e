//! What reports and questions need from the run's processes.

use reins_supervisor::{Tree, evidence};
use rustix::process::Signal;

pub trait Processes: Send + Sync {
    /// The arguments of each process from the run's first down to `pid`.
    fn ancestry(&self, pid: i32) -> Vec<Vec<std::ffi::OsString>>;

    /// Ends the run.
    fn kill(&self);

    /// Whether a full-screen program has the terminal.
    fn has_taken_the_screen(&self) -> bool;
}

impl Processes for Tree {
    fn ancestry(&self, pid: i32) -> Vec<Vec<std::ffi::OsString>> {
        let lineage = self.lineage(pid).unwrap_or_default();
        lineage.iter().rev().map(|process| evidence::arguments(process.pid)).collect()
    }

    fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn has_taken_the_screen(&self) -> bool {
        Tree::has_taken_the_screen(self)
    }
}
