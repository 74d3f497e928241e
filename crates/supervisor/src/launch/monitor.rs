//! The small process between the supervisor and the command.

use std::io::Write;
use std::os::fd::OwnedFd;

use reins_sys::signal::{self, Inbox, Mask};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};
use rustix::process::{self, Pid, WaitOptions, getpid, setpgid};
use rustix::stdio;

use super::Launch;
use super::command::Command;
use super::report::{self, Report, Step};
use crate::terminal::Terminal;
use crate::tree::descendants;

const FAILED: i32 = 125;

/// With `pty`, the run gets a session of its own there. Otherwise it shares any terminal with the
/// supervisor, and stays in its group so that the terminal's keys and job control reach it.
pub fn run(
    launch: &Launch,
    command: Command<'_>,
    channel: &OwnedFd,
    pty: Option<&Pty>,
    terminal: Option<Terminal>,
) -> i32 {
    let fail = |step, errno| {
        Report::Failed(step, errno).send(channel);
        FAILED
    };
    if let Some(Err(cause)) = launch.view.as_ref().map(|view| {
        view.build().and_then(|()| Ok(crate::credentials::drop_namespace_capabilities(false)?))
    }) {
        Report::NoView(cause.to_string()).send(channel);
        return FAILED;
    }
    let mut rescue = terminal.map(Terminal::into_rescue);
    let children = Mask::of(&[libc::SIGCHLD]);
    if let Some(Err(errno)) = pty.map(Pty::lead) {
        return fail(Step::Terminal, errno);
    }
    let start = || {
        if pty.is_some() || rescue.is_none() {
            let _ = setpgid(None, None);
            pty.inspect(|pty| _ = rustix::termios::tcsetpgrp(&pty.inner, getpid()));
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
    rescue.take_if(|_| status.is_none()).into_iter().for_each(|rescue| rescue());
    end_descendants();
    let _ = (&launch.lifeline).write_all(b"\n");
    status.inspect(|&status| Report::Ended { status }.send(channel));
    // Under ptrace, a supervisor that dies takes the command with it, and that can be seen first.
    rescue.filter(|_| !report::is_acknowledged(channel)).into_iter().for_each(|rescue| rescue());
    0
}

/// The run's end of its pty.
pub struct Pty {
    pub inner: OwnedFd,
    /// Which standard streams it stands in for. A process with its own ids could not tell.
    replaces: [bool; 3],
}

impl Pty {
    pub fn new(inner: OwnedFd) -> Self {
        Self {
            inner,
            replaces: [stdio::stdin(), stdio::stdout(), stdio::stderr()].map(Terminal::is_own),
        }
    }

    fn lead(&self) -> Result<()> {
        process::setsid()?;
        process::ioctl_tiocsctty(&self.inner)?;
        let replace = [stdio::dup2_stdin::<&OwnedFd>, stdio::dup2_stdout, stdio::dup2_stderr];
        replace
            .iter()
            .zip(self.replaces)
            .filter(|(_, replaces)| *replaces)
            .try_for_each(|(replace, _)| replace(&self.inner))
    }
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
