//! The commands for runs that have no terminal of yours: attach, wait and stop.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use reins_audit::{RunState, text};
use reins_review::{control, detached};

use super::options::WhichRun;
use crate::output::{say, stdout};

pub fn attach(which: &WhichRun) -> Result<()> {
    let run = which.find()?;
    let title = run.title();
    if let Some(screen) = detached::last_screen(&run) {
        say(format!("run {title} has ended; this was its screen"));
        let mut out = stdout();
        out.write_all(text::shown_lines(screen.as_bytes()).as_bytes())?;
        return Ok(out.flush()?);
    }
    ensure!(run.is_live(), "run {title} has ended");
    detached::attach(&run)?;
    let state = if run.state() == RunState::Live { "goes on" } else { "has ended" };
    say(format!("run {title} {state}"));
    Ok(())
}

pub fn wait(which: &WhichRun) -> Result<ExitCode> {
    let run = which.find()?;
    Ok(ExitCode::from(control::wait(&run)))
}

pub fn stop(which: &WhichRun) -> Result<()> {
    let run = which.find()?;
    Ok(control::stop(&run)?)
}
