//! Waits for a run's supervisor, or ends it.

use std::io;
use std::time::{Duration, Instant};

use reins_store::{RunDir, RunState};
use rustix::process::{Pid, Signal, kill_process};

const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const KILLED_STATUS: u8 = 137;

/// Waits for a run to end, and returns the status that `reins exec` gave for it.
pub fn wait(run: &RunDir) -> u8 {
    wait_for_end(run, Duration::MAX);
    match run.state() {
        RunState::Finished(status) => status as u8,
        RunState::Live | RunState::Killed => KILLED_STATUS,
    }
}

/// Asks a run to end, and kills it if it has not done so after a few seconds.
pub fn stop(run: &RunDir) -> io::Result<()> {
    let supervisor = Pid::from_raw(run.info.pid as i32).ok_or(io::ErrorKind::InvalidData)?;
    for signal in [Signal::TERM, Signal::KILL] {
        // While the run is live, that pid is still its supervisor's.
        if run.is_live() {
            kill_process(supervisor, signal)?;
            wait_for_end(run, STOP_TIMEOUT);
        }
    }
    if run.is_live() {
        return Err(io::Error::other(format!("run {} will not end", run.info.id)));
    }
    Ok(())
}

fn wait_for_end(run: &RunDir, timeout: Duration) {
    let started = Instant::now();
    while run.is_live() && started.elapsed() < timeout {
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Whether the run's supervisor is stopped, as after Ctrl-Z. It would accept but never reply.
pub fn is_suspended(run: &RunDir) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", run.info.pid));
    status.is_ok_and(|status| status.lines().any(|line| line.starts_with("State:\tT")))
}
