//! The commands for runs that have no terminal of yours: attach, wait and stop.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use reins_model::text;
use reins_store::RunState;
use reins_ui::detached;

use super::options::WhichRun;
use crate::output::{say, stdout};

pub fn attach(which: &WhichRun) -> Result<()> {
    let run = which.find()?;
    let title = run.title();
    if let Ok(screen) = std::fs::read_to_string(run.last_screen()) {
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
    Ok(ExitCode::from(reins_control::wait(&run)))
}

pub fn stop(which: &WhichRun) -> Result<()> {
    let run = which.find()?;
    Ok(reins_control::stop(&run)?)
}
