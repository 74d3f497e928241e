//! The small process between the supervisor and the command.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;

use reins_sys::signal::{self, Inbox, Mask};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};
use rustix::process::{self, Pid, WaitOptions, getpid, setpgid};
use rustix::stdio;

use super::command::Command;
use super::report::{Report, Step};
use crate::terminal::Terminal;
use crate::tree::descendants;

const FAILED: i32 = 125;

/// With `pty`, the run gets a session of its own there. Otherwise it shares any terminal with the
/// supervisor, and stays in its group so that the terminal's keys and job control reach it.
pub fn run(
    command: Command,
    channel: &OwnedFd,
    pty: Option<&OwnedFd>,
    terminal: Option<Terminal>,
    mut lifeline: &File,
) -> i32 {
    let fail = |step, errno| {
        Report::Failed(step, errno).send(channel);
        FAILED
    };
    let rescue = terminal.map(Terminal::into_rescue);
    let children = Mask::of(&[libc::SIGCHLD]);
    children.block();
    if let Some(Err(errno)) = pty.map(lead_terminal) {
        return fail(Step::Terminal, errno);
    }
    let start = || {
        if pty.is_some() || rescue.is_none() {
            let _ = setpgid(None, None);
            pty.inspect(|pty| _ = rustix::termios::tcsetpgrp(pty, getpid()));
        }
        let Err((step, errno)) = command.become_it(channel);
        fail(step, errno)
    };
    let started = process::set_child_subreaper(Some(getpid()))
        .and_then(|()| Ok((Inbox::new(&children)?, reins_sys::process::fork(start)?)));
    let (inbox, command) = match started {
        Ok(started) => started,
        Err(errno) => return fail(Step::Fork, errno),
    };
    // Whoever kills the supervisor's whole group must not take the monitor with it.
    let _ = setpgid(None, None);
    let status = watch(command, &inbox, channel);
    rescue.filter(|_| status.is_none()).into_iter().for_each(|rescue| rescue());
    end_descendants();
    let _ = lifeline.write_all(b"\n");
    status.inspect(|&status| Report::Ended { status }.send(channel));
    0
}

fn lead_terminal(pty: &OwnedFd) -> Result<()> {
    let replaced = [stdio::stdin(), stdio::stdout(), stdio::stderr()].map(Terminal::is_own);
    process::setsid()?;
    process::ioctl_tiocsctty(pty)?;
    let replace = [stdio::dup2_stdin::<&OwnedFd>, stdio::dup2_stdout, stdio::dup2_stderr];
    replace
        .iter()
        .zip(replaced)
        .filter(|(_, replaced)| *replaced)
        .try_for_each(|(replace, _)| replace(pty))
}

/// The command's wait status, or `None` if the supervisor dies first.
fn watch(command: Pid, inbox: &Inbox, channel: &OwnedFd) -> Option<i32> {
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
        let mut ready = [PollFd::new(inbox, PollFlags::IN), PollFd::new(channel, PollFlags::IN)];
        if poll(&mut ready, None).is_ok() && !ready[1].revents().is_empty() {
            return None;
        }
        inbox.take();
    }
}

/// Kills and reaps everything below this process, which must be a subreaper.
pub fn end_descendants() {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Err(_) => return,
            Ok(None) => {
                descendants(std::process::id() as i32)
                    .into_iter()
                    .for_each(|pid| _ = signal::send(pid, libc::SIGKILL));
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }
    }
}
