//! Lock files by which reviews and dashboards make themselves known to every run.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use reins_store::Runs;

/// Each open review and dashboard holds a shared lock on this file.
const REVIEWERS_FILE: &str = "reviewers";

/// Tells runs that someone is there to ask, for as long as the file is open.
pub fn register_reviewer(runs: &Runs) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(&runs.root)?;
    let file = File::options().append(true).create(true).open(runs.root.join(REVIEWERS_FILE))?;
    file.lock_shared()?;
    Ok(file)
}

/// Whether a review or a dashboard is open.
pub fn has_reviewer(runs: &Runs) -> bool {
    let path = runs.root.join(REVIEWERS_FILE);
    let is_locked = || File::open(&path).is_ok_and(|file| file.try_lock().is_err());
    if !is_locked() {
        return false;
    }
    // Another run's probe holds the lock for an instant, and would pass for a reviewer.
    std::thread::sleep(Duration::from_millis(2));
    is_locked()
}

/// Tells runs that a dashboard has this port, for as long as the file is open.
pub fn claim_port(runs: &Runs, port: u16) -> io::Result<File> {
    let file = File::create(port_file(runs, port))?;
    file.lock()?;
    Ok(file)
}

/// Whether a dashboard has this port.
pub fn is_dashboard_port(runs: &Runs, port: u16) -> bool {
    File::open(port_file(runs, port)).is_ok_and(|file| file.try_lock_shared().is_err())
}

fn port_file(runs: &Runs, port: u16) -> PathBuf {
    runs.root.join(format!("dashboard-{port}"))
}
