//! The command's process, from `fork` to `exec`.

use std::convert::Infallible;
use std::ffi::{CString, NulError, OsString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use landlock::RulesetCreated;
use reins_sys::seccomp::{self, Instruction};
use reins_sys::signal::{self, Mask, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, setrlimit};

use super::launcher::Launcher;
use super::report::{Report, Step};
use crate::backend::ADOPTED;
use crate::backends::Channel;

pub struct Command<'a> {
    /// Only under ptrace.
    fd_channel: Option<&'a Channel>,
    argv: Vec<CString>,
    environment: Vec<CString>,
    filter: Vec<Instruction>,
    ruleset: Option<RulesetCreated>,
    inheritance: Inheritance,
    /// Whether other processes of the run exist already.
    is_joining: bool,
}

impl<'a> Command<'a> {
    pub(super) fn new(
        launch: &Launcher,
        filter: Vec<Instruction>,
        ruleset: Option<RulesetCreated>,
        inheritance: Inheritance,
        fd_channel: Option<&'a Channel>,
    ) -> Result<Self, NulError> {
        let argv = launch.command.iter().map(|word| CString::new(word.as_bytes()));
        let environment = launch
            .environment
            .iter()
            .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
        Ok(Self {
            fd_channel,
            argv: argv.collect::<Result<_, _>>()?,
            environment: environment.collect::<Result<_, _>>()?,
            filter,
            ruleset,
            inheritance,
            is_joining: false,
        })
    }

    /// The same confinement and environment, for a program that joins the live run.
    pub fn into_shell(self, words: &[OsString]) -> Result<Self, NulError> {
        let argv = words.iter().map(|word| CString::new(word.as_bytes()));
        Ok(Self { argv: argv.collect::<Result<_, _>>()?, is_joining: true, ..self })
    }

    /// Confines this process and runs the program in it. Returns only on failure.
    pub fn exec(self, channel: &OwnedFd) -> Result<Infallible, (Step, Errno)> {
        // Rust's runtime ignores SIGPIPE, and that would be inherited.
        signal::set_default(libc::SIGPIPE);
        if self.inheritance.ignored_children {
            signal::ignore(libc::SIGCHLD);
        }
        if let Some(ruleset) = self.ruleset
            && ruleset.restrict_self().is_err()
        {
            let errno = Errno::from_io_error(&std::io::Error::last_os_error());
            return Err((Step::Landlock, errno.unwrap_or(Errno::PERM)));
        }
        let listener = match self.fd_channel {
            Some(fd_channel) => {
                fd_channel.keep().and_then(|()| seccomp::install(&self.filter)).map(|()| None)
            }
            None => seccomp::install_with_listener(&self.filter).map(Some),
        };
        let listener = listener.map_err(|errno| (Step::Filter, errno))?;
        // Nothing may be logged from here on: a trapped write would wait for ever.
        setrlimit(Resource::Nofile, self.inheritance.descriptor_limit).ok();
        Report::Filtered { listener: listener.as_ref().map_or(-1, AsRawFd::as_raw_fd) }
            .send(channel);
        match self.fd_channel {
            // Reading the channel could take a descriptor that is meant for another process.
            Some(_) if self.is_joining => await_adoption(),
            Some(fd_channel) => fd_channel.await_tracer(),
            None => {}
        }
        self.inheritance.blocked.restore();
        // This call is trapped, so the listener stays open until the supervisor has taken it.
        let program = self.argv.first().map_or(c"", CString::as_c_str);
        let errno = reins_sys::process::exec(program, &self.argv, &self.environment);
        // An empty name fails before any call, so make one that waits for the supervisor.
        rustix::fs::mkdir("", rustix::fs::Mode::empty()).ok();
        Err((Step::Exec, errno))
    }
}

/// If this fails, so does every trapped call, which is safe.
fn await_adoption() {
    let Ok(signals) = SignalFd::new(&Mask::of(&[ADOPTED])) else { return };
    while signals.take().is_none() {
        poll(&mut [PollFd::new(&signals, PollFlags::IN)], None).ok();
    }
}

/// The process state that the supervisor changes, and that the command must get back.
pub struct Inheritance {
    pub blocked: Mask,
    pub ignored_children: bool,
    pub descriptor_limit: Rlimit,
}
