//! What reports and questions need from the run's processes.

use std::ffi::OsString;

use reins_model::Role;
use reins_supervisor::{Tree, evidence};
use rustix::process::Signal;

pub struct Ancestor {
    pub role: Role,
    pub argv: Vec<OsString>,
}

pub trait Processes: Send + Sync {
    /// Each process from the run's first down to `pid`.
    fn ancestry(&self, pid: i32) -> Vec<Ancestor>;

    /// Ends the run.
    fn kill(&self);

    /// Whether a full-screen program has the terminal.
    fn has_taken_the_screen(&self) -> bool;
}

impl Processes for Tree {
    fn ancestry(&self, pid: i32) -> Vec<Ancestor> {
        let ancestor =
            |pid| Ancestor { role: self.principal_of(pid).role, argv: evidence::arguments(pid) };
        let lineage = self.lineage(pid).unwrap_or_default();
        lineage.iter().rev().map(|process| ancestor(process.pid)).collect()
    }

    fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn has_taken_the_screen(&self) -> bool {
        Tree::has_taken_the_screen(self)
    }
}
