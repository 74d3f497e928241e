//! The small process between the supervisor and the command.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use reins_sys::LogError;
use reins_sys::signal::{self, Mask, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};
use rustix::process::{self, Pid, WaitOptions, getpid, setpgid};
use rustix::stdio;
use rustix::thread::CapabilitySet;

use super::command::Command;
use super::launcher::{Launcher, Shells};
use super::report::{self, Report, Step};
use crate::terminal::Terminal;
use crate::tree::descendants;

/// The exit status for a run that could not be set up.
const FAILED: i32 = 125;
const GRACE_PERIOD: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// With `pty`, the run gets a session of its own there. Otherwise it shares any terminal with the
/// supervisor, and stays in its group so that the terminal's keys and job control reach it.
pub fn run(
    launcher: &Launcher,
    kept_capabilities: CapabilitySet,
    command: Command<'_>,
    channel: &OwnedFd,
    pty: Option<&Pty>,
    terminal: Option<Terminal>,
) -> i32 {
    let fail = |step, errno| {
        Report::Failed(step, errno).send(channel);
        FAILED
    };
    if let Some(mounts) = &launcher.mounts
        && let Err(cause) =
            mounts.build().and_then(|()| Ok(crate::identity::keep_only(kept_capabilities)?))
    {
        Report::MountsFailed(cause.to_string()).send(channel);
        return FAILED;
    }
    let shares_terminal = terminal.is_some() && pty.is_none();
    let mut restore_terminal = terminal.map(Terminal::into_restorer);
    if let Some(pty) = pty
        && let Err(errno) = pty.start_session()
    {
        return fail(Step::Terminal, errno);
    }
    // Each child takes this from its own copy of the memory.
    let mut template = Some(command);
    let start_command = || {
        let Some(command) = template.take() else { return FAILED };
        if !shares_terminal {
            setpgid(None, None).log_error("start a process group");
        }
        if let Some(pty) = pty {
            rustix::termios::tcsetpgrp(&pty.inner, getpid()).log_error("enter the foreground");
        }
        let Err((step, errno)) = command.exec(channel);
        fail(step, errno)
    };
    let (signals, command) = match fork_as_subreaper(start_command) {
        Ok(started) => started,
        Err(errno) => return fail(Step::Fork, errno),
    };
    launcher.release_output();
    if pty.is_none() {
        // Whoever kills the supervisor's whole group must not take the monitor with it.
        setpgid(None, None).report_error("leave the supervisor's process group");
    }

    let mut start_shell = |shells: &Shells| {
        shells.start_one(&mut template, channel).report_error("start a shell");
    };
    let status = watch(command, &signals, channel, launcher.shells.as_ref(), &mut start_shell);
    if status.is_none()
        && let Some(restore) = restore_terminal.take()
    {
        restore();
    }
    // Whoever killed the command wants the run gone at once.
    if status.is_some_and(|status| libc::WTERMSIG(status) != libc::SIGKILL) {
        ask_descendants_to_end();
    }
    end_descendants();
    (&launcher.lifeline).write_all(b"\n").report_error("mark the run as ended");
    if let Some(status) = status {
        Report::Ended { status }.send(channel);
    }
    // Under ptrace, a supervisor that dies takes the command with it, and that can be seen first.
    if let Some(restore) = restore_terminal
        && !report::is_acknowledged(channel)
    {
        restore();
    }
    0
}

/// Returns a signalfd for `SIGCHLD`, and the child.
fn fork_as_subreaper(child: impl FnOnce() -> i32) -> Result<(SignalFd, Pid)> {
    process::set_child_subreaper(Some(getpid()))?;
    let signals = SignalFd::new(&Mask::of(&[libc::SIGCHLD]))?;
    Ok((signals, reins_sys::process::fork(child)?))
}

/// The run's end of its pty.
pub struct Pty {
    pub inner: OwnedFd,
    /// Which standard streams it replaces. That cannot be told from inside a pid namespace.
    replaces: [bool; 3],
}

impl Pty {
    pub fn new(inner: OwnedFd) -> Self {
        Self {
            inner,
            replaces: [stdio::stdin(), stdio::stdout(), stdio::stderr()].map(Terminal::is_own),
        }
    }

    /// Makes this process the leader of a session whose terminal is the pty.
    fn start_session(&self) -> Result<()> {
        process::setsid()?;
        process::ioctl_tiocsctty(&self.inner)?;
        let streams = [stdio::dup2_stdin::<&OwnedFd>, stdio::dup2_stdout, stdio::dup2_stderr];
        for (replace, is_replaced) in streams.iter().zip(self.replaces) {
            if is_replaced {
                replace(&self.inner)?;
            }
        }
        Ok(())
    }
}

/// The command's wait status, or `None` if the supervisor dies first.
fn watch(
    command: Pid,
    signals: &SignalFd,
    channel: &OwnedFd,
    shells: Option<&Shells>,
    start_shell: &mut dyn FnMut(&Shells),
) -> Option<i32> {
    loop {
        while let Ok(Some((pid, status))) =
            process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)
        {
            match status.stopping_signal() {
                _ if pid != command => {}
                Some(signal) => Report::Stopped { signal }.send(channel),
                None => return Some(status.as_raw()),
            }
        }
        let mut ready =
            vec![PollFd::new(signals, PollFlags::IN), PollFd::new(channel, PollFlags::IN)];
        ready.extend(shells.map(|shells| PollFd::new(&shells.listener, PollFlags::IN)));
        if poll(&mut ready, None).is_ok() && !ready[1].revents().is_empty() {
            return None;
        }
        if let Some(shells) = shells
            && !ready[2].revents().is_empty()
        {
            start_shell(shells);
        }
        signals.take();
    }
}

/// Gives what is still running in the background the time to save its work.
fn ask_descendants_to_end() {
    if !has_children() {
        return;
    }
    for pid in descendants(std::process::id() as i32) {
        signal::send(pid, libc::SIGTERM).log_error("end a process");
    }
    let started = Instant::now();
    while has_children() && started.elapsed() < GRACE_PERIOD {
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Reaps those that have ended.
fn has_children() -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// Kills and reaps everything below this process, which must be a subreaper.
pub fn end_descendants() {
    while has_children() {
        for pid in descendants(std::process::id() as i32) {
            signal::send(pid, libc::SIGKILL).log_error("kill a process");
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
