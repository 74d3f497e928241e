//! `--detach`, and the commands for runs that have no terminal of yours: attach, wait and stop.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use reins_audit::{Run, RunState, text};
use reins_review::detached;
use rustix::process::{Pid, Signal, kill_process, setsid};
use rustix::pty::{OpenptFlags, openpt, unlockpt};
use rustix::{stdio, termios};

use super::options::{WhichRun, store};
use crate::output::say;

const KILLED: u8 = 137;
const GRACE: Duration = Duration::from_secs(5);

/// Runs `supervise` on a terminal that outlives this one, and prints the run's id. `supervise`
/// must call what it is given once the run has started.
pub fn detach(supervise: impl FnOnce(&dyn Fn(&Run)) -> u8) -> Result<()> {
    let (mut news, reporter) = std::io::pipe()?;
    reins_sys::process::fork(|| i32::from(hold_terminal(reporter, supervise).is_err()))?;
    let mut text = String::new();
    news.read_to_string(&mut text)?;
    if let Some(id) = text.strip_prefix("run ") {
        return Ok(writeln!(std::io::stdout(), "{id}")?);
    }
    bail!("{}", text.trim().trim_start_matches("reins: ").replace("\r\n", "; "))
}

fn take_streams(file: &OwnedFd) -> rustix::io::Result<()> {
    stdio::dup2_stdin(file).and(stdio::dup2_stdout(file)).and(stdio::dup2_stderr(file))
}

fn hold_terminal(
    reporter: std::io::PipeWriter,
    supervise: impl FnOnce(&dyn Fn(&Run)) -> u8,
) -> Result<()> {
    setsid()?;
    take_streams(&File::options().read(true).write(true).open("/dev/null")?.into())?;
    let outer = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    unlockpt(&outer)?;
    termios::tcsetwinsize(
        &outer,
        termios::Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 },
    )?;
    let inner =
        reins_sys::file::open_pty_peer(outer.as_fd(), rustix::fs::OFlags::RDWR.bits() as i32)?;
    let (mut started, starter) = std::io::pipe()?;
    let mut holders_own = Some((outer, reporter));
    reins_sys::process::fork(|| {
        drop(holders_own.take());
        let has_terminal = setsid()
            .and_then(|_| rustix::process::ioctl_tiocsctty(&inner))
            .and_then(|()| take_streams(&inner));
        has_terminal
            .map_or(1, |()| supervise(&|run| drop(write!(&starter, "{:<32}", run.info.id))).into())
    })?;
    drop((inner, starter));
    let Some((outer, mut reporter)) = holders_own else { bail!("the terminal is gone") };
    let (mut id, mut pty) = ([0; 32], File::from(outer));
    if started.read_exact(&mut id).is_err() {
        return Ok(std::io::copy(&mut pty, &mut reporter).map(drop)?);
    }
    let run = store()?.find(String::from_utf8_lossy(&id).trim())?;
    let listener = detached::listen(&run)?;
    write!(reporter, "run {}", run.info.id)?;
    drop(reporter);
    Ok(detached::hold(&run, pty, &listener)?)
}

/// Returns whether it ended in time.
fn await_end(run: &Run, patience: Duration) -> bool {
    let started = Instant::now();
    while run.is_live() && started.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(20));
    }
    !run.is_live()
}

pub fn attach(which: &WhichRun) -> Result<()> {
    let run = which.find()?;
    if let Some(screen) = detached::last_screen(&run) {
        say(format!("run {} has ended; this was its screen", run.info.id));
        return Ok(std::io::stdout().write_all(text::shown_lines(screen.as_bytes()).as_bytes())?);
    }
    ensure!(run.is_live(), "run {} has ended", run.info.id);
    detached::attach(&run)?;
    say(format!(
        "run {} {}",
        run.info.id,
        if run.state() == RunState::Live { "goes on" } else { "has ended" }
    ));
    Ok(())
}

pub fn wait(which: &WhichRun) -> Result<ExitCode> {
    let run = which.find()?;
    await_end(&run, Duration::MAX);
    Ok(ExitCode::from(if let RunState::Finished(status) = run.state() {
        status as u8
    } else {
        KILLED
    }))
}

pub fn stop(which: &WhichRun) -> Result<()> {
    let run = which.find()?;
    for signal in [Signal::TERM, Signal::KILL] {
        // While the run is live, that number is still its supervisor's.
        let Some(supervisor) = Pid::from_raw(run.info.pid as i32).filter(|_| run.is_live()) else {
            break;
        };
        kill_process(supervisor, signal)?;
        await_end(&run, GRACE);
    }
    ensure!(!run.is_live(), "run {} will not end", run.info.id);
    Ok(())
}
