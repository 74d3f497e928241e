//! The terminal's descriptors, modes and size.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use reins_sys::LogError;
use rustix::fs::{Mode, OFlags};
use rustix::io::Result;
use rustix::pty::{OpenptFlags, openpt, unlockpt};
use rustix::termios::{self, OptionalActions, Termios};

pub struct Terminal {
    pub(super) user: OwnedFd,
    /// The supervisor's end of the pty. There is none when output goes elsewhere: a pager further
    /// down the pipeline needs the keyboard too.
    pub(super) outer: Option<OwnedFd>,
    inner: Option<OwnedFd>,
    /// The user's modes, while the terminal is raw.
    saved: Option<Termios>,
    /// Its modes when the run began.
    found: Option<Termios>,
}

impl Terminal {
    /// Whether the stream is this process's controlling terminal.
    pub fn is_own(stream: BorrowedFd<'_>) -> bool {
        termios::tcgetsid(stream).is_ok_and(|session| rustix::process::getsid(None) == Ok(session))
    }

    pub fn find() -> Result<Option<Self>> {
        let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let Ok(user) = rustix::fs::open("/dev/tty", flags, Mode::empty()) else { return Ok(None) };
        let mut terminal = Self {
            found: termios::tcgetattr(&user).ok(),
            user,
            outer: None,
            inner: None,
            saved: None,
        };
        if Self::is_own(rustix::stdio::stdout()) {
            let outer = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
            unlockpt(&outer)?;
            rustix::fs::fcntl_setfl(&outer, OFlags::NONBLOCK)?;
            let inner = reins_sys::file::open_pty_peer(outer.as_fd(), libc::O_RDWR)?;
            // In the background, the modes are those of the shell's line editor.
            if terminal.is_foreground() {
                termios::tcsetattr(
                    &inner,
                    OptionalActions::Now,
                    &termios::tcgetattr(&terminal.user)?,
                )?;
            }
            terminal.outer = Some(outer);
            terminal.inner = Some(inner);
            terminal.copy_size();
        }
        Ok(Some(terminal))
    }

    /// Returns what the monitor does should the supervisor die with the terminal raw.
    pub fn into_restorer(mut self) -> impl FnOnce() {
        self.outer = None;
        let modes = self.found.clone();
        move || {
            // A shell that has the terminal back sets modes of its own, which keep output
            // processing.
            let is_raw = termios::tcgetattr(&self.user)
                .is_ok_and(|now| !now.output_modes.contains(termios::OutputModes::OPOST));
            self.saved = if is_raw { modes } else { None };
            self.restore_modes();
        }
    }

    /// The run's end of the pty.
    pub fn take_inner(&mut self) -> Option<OwnedFd> {
        self.inner.take()
    }

    pub fn is_foreground(&self) -> bool {
        termios::tcgetpgrp(&self.user) == Ok(rustix::process::getpgrp())
    }

    pub fn size(&self) -> (u16, u16) {
        let size = termios::tcgetwinsize(&self.user)
            .ok()
            .filter(|size| size.ws_row > 0 && size.ws_col > 0);
        size.map_or((24, 80), |size| (size.ws_row, size.ws_col))
    }

    pub fn copy_size(&self) {
        if let (Some(outer), Ok(size)) = (&self.outer, termios::tcgetwinsize(&self.user)) {
            termios::tcsetwinsize(outer, size).log_error("resize the run's terminal");
        }
    }

    pub fn make_raw(&mut self) {
        if self.saved.is_none()
            && let Ok(mut modes) = termios::tcgetattr(&self.user)
        {
            self.saved = Some(modes.clone());
            modes.make_raw();
            termios::tcsetattr(&self.user, OptionalActions::Drain, &modes)
                .log_error("make the terminal raw");
        }
    }

    pub fn restore_modes(&mut self) {
        if let Some(modes) = self.saved.take() {
            termios::tcsetattr(&self.user, OptionalActions::Drain, &modes)
                .log_error("restore the terminal");
        }
    }

    pub fn show(&self, mut bytes: &[u8]) {
        use rustix::event::{PollFd, PollFlags, poll};
        while !bytes.is_empty() {
            match rustix::io::write(&self.user, bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {
                    poll(&mut [PollFd::new(&self.user, PollFlags::OUT)], None)
                        .log_error("wait for the terminal");
                }
                Err(_) => return,
            }
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.restore_modes();
    }
}
