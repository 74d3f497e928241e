//! The command's process, from `fork` to `exec`.

use std::convert::Infallible;
use std::ffi::{CString, NulError};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use landlock::RulesetCreated;
use reins_sys::seccomp::{self, Instruction};
use reins_sys::signal;
use rustix::io::Errno;
use rustix::process::{Resource, setrlimit};

use super::report::{Report, Step};
use super::{Inheritance, Launch};
use crate::backend::Channel;

pub struct Command<'a> {
    /// Under ptrace.
    descriptors: Option<&'a Channel>,
    argv: Vec<CString>,
    environment: Vec<CString>,
    filter: Vec<Instruction>,
    walls: Option<RulesetCreated>,
    inheritance: Inheritance,
}

impl<'a> Command<'a> {
    pub(super) fn new(
        launch: &Launch,
        filter: Vec<Instruction>,
        walls: Option<RulesetCreated>,
        inheritance: Inheritance,
        descriptors: Option<&'a Channel>,
    ) -> Result<Self, NulError> {
        let argv = launch.command.iter().map(|word| CString::new(word.as_bytes()));
        let environment = launch
            .environment
            .iter()
            .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
        Ok(Self {
            descriptors,
            argv: argv.collect::<Result<_, _>>()?,
            environment: environment.collect::<Result<_, _>>()?,
            filter,
            walls,
            inheritance,
        })
    }

    /// Returns only on failure.
    pub fn become_it(self, channel: &OwnedFd) -> Result<Infallible, (Step, Errno)> {
        // Rust's runtime ignores SIGPIPE, and that would be inherited.
        signal::set_default(libc::SIGPIPE);
        if self.inheritance.ignored_children {
            signal::ignore(libc::SIGCHLD);
        }
        if let Some(walls) = self.walls {
            walls.restrict_self().map_err(|_| {
                (
                    Step::Landlock,
                    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::PERM),
                )
            })?;
        }
        let listener = match self.descriptors {
            Some(descriptors) => {
                descriptors.keep().and_then(|()| seccomp::install(&self.filter)).map(|()| None)
            }
            None => seccomp::install_with_listener(&self.filter).map(Some),
        };
        let listener = listener.map_err(|errno| (Step::Filter, errno))?;
        let _ = setrlimit(Resource::Nofile, self.inheritance.descriptor_limit);
        Report::Filtered { listener: listener.as_ref().map_or(-1, AsRawFd::as_raw_fd) }
            .send(channel);
        self.descriptors.into_iter().for_each(Channel::await_tracer);
        self.inheritance.blocked.restore();
        // This call is trapped, so the listener stays open until the supervisor has taken it.
        let program = self.argv.first().map_or(c"", CString::as_c_str);
        let errno = reins_sys::process::exec(program, &self.argv, &self.environment);
        // An empty name fails before any call, so make one that waits for the supervisor.
        let _ = rustix::fs::mkdir("", rustix::fs::Mode::empty());
        Err((Step::Exec, errno))
    }
}
