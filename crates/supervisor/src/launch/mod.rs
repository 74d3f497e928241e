//! Starting a run. There are three processes:
//!
//! ```text
//! supervisor ── monitor ── command ── …
//! ```
//!
//! The monitor leads the terminal, adopts orphans, and ends the tree if the supervisor dies.

mod command;
mod monitor;
mod report;
mod serve;
mod view;
mod walls;

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use reins_sys::process::Namespaces;
use reins_sys::seccomp::Listener;
use reins_sys::signal::{self, Mask};
use report::Report;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, PidfdFlags, PidfdGetfdFlags, Resource, Rlimit};
pub use view::{NAMESPACE_ADVICE, View, enter_user_namespace};

use crate::backend::{Channel, Notify, Ptrace, Transport};
use crate::calls::Terminals;
use crate::table::{Table, Traps};
use crate::terminal::Terminal;
use crate::{Backend, Host, Tree, credentials};

/// Taken as input by the supervisor's event loop, or left pending for ever.
#[rustfmt::skip]
const BLOCKED: [i32; 14] = [
    libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM,
    libc::SIGTSTP, libc::SIGCONT, libc::SIGWINCH, libc::SIGTTIN, libc::SIGTTOU, libc::SIGXFSZ, libc::SIGIO,
];

const ROOMY_TABLE: i32 = 4000;

/// Why a run could not start.
#[derive(Debug, thiserror::Error)]
#[error("cannot {doing}: {cause}")]
pub struct Error {
    doing: &'static str,
    cause: String,
}

trait Doing<T> {
    fn doing(self, doing: &'static str) -> Result<T, Error>;
}

impl<T, E: std::fmt::Display> Doing<T> for Result<T, E> {
    fn doing(self, doing: &'static str) -> Result<T, Error> {
        self.map_err(|cause| Error { doing, cause: cause.to_string() })
    }
}

/// What to run, and how closely to watch it.
pub struct Launch {
    /// What this machine offers.
    pub host: Host,
    /// How calls are caught.
    pub backend: Backend,
    /// Its own mounts, if it is to have any.
    pub view: Option<View>,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Its whole environment.
    pub environment: Vec<(OsString, OsString)>,
    /// The trees that the kernel lets it read. With `None`, reads are trapped unless it is isolated.
    pub readable: Option<Vec<PathBuf>>,
    /// Whether to trap the calls that put bytes into files.
    pub traps_writes: bool,
    /// Stays open until the last process of the run is gone, and then has a byte appended.
    pub lifeline: File,
}

/// A run whose command is waiting for its first verdict.
pub struct Started {
    /// Its processes.
    pub tree: Arc<Tree>,
    traps: Traps,
    table: Arc<Table>,
    transport: Arc<dyn Transport>,
    view: Option<OwnedFd>,
    channel: OwnedFd,
    terminal: Option<Terminal>,
    terminals: Terminals,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The command exited with this status.
    Exited(i32),
    /// This signal killed it.
    Killed(i32),
    /// It could not be executed.
    NeverRan(Errno),
}

/// What the supervisor changes about itself, and the command must get back.
struct Inheritance {
    blocked: Mask,
    ignored_children: bool,
    descriptor_limit: Rlimit,
}

impl Launch {
    /// Must be called before any thread is started.
    pub fn start(self) -> Result<Started, Error> {
        let descriptors = (self.backend == Backend::Ptrace)
            .then(Channel::new)
            .transpose()
            .doing("make a socket pair")?;
        let traps = self.confine_supervisor(descriptors.as_ref().map(Channel::number))?;
        let table = Arc::new(Table::new(traps));
        let trap = if descriptors.is_some() {
            libc::SECCOMP_RET_TRACE
        } else {
            libc::SECCOMP_RET_USER_NOTIF
        };
        let filter = crate::filter::compile(&table, trap);
        let walls = walls::for_command(traps.landlock_abi, self.readable.as_deref())
            .doing("set up Landlock")?;
        let inheritance = self.prepare_to_supervise()?;
        let command =
            command::Command::new(&self, filter, walls, inheritance, descriptors.as_ref())
                .doing("pass on the command")?;

        let mut terminal = Terminal::find().doing("open a terminal")?;
        let pty = terminal.as_mut().and_then(Terminal::take_inner).map(monitor::Pty::new);
        let terminals = inherited_terminals(pty.as_ref().map(|pty| pty.inner.as_fd()));
        let (channel, monitors_end) = report::channel().doing("make a socket pair")?;
        let mut supervisors_own = Some((channel, terminal));
        let namespaces = Namespaces { mounts: self.view.is_some(), pids: traps.isolated };
        let monitor = reins_sys::process::fork_into(namespaces, || {
            let terminal = supervisors_own.take().and_then(|(_, terminal)| terminal);
            monitor::run(&self, command, &monitors_end, pty.as_ref(), terminal)
        });
        let monitor = match monitor {
            Err(errno @ (Errno::PERM | Errno::ACCESS)) if namespaces.mounts => {
                Err(format!("{errno}; {NAMESPACE_ADVICE}")).doing("make a mount namespace")?
            }
            other => other.doing("start the monitor")?.as_raw_nonzero().get(),
        };
        drop((monitors_end, pty));
        let (channel, terminal) = supervisors_own.ok_or("it is gone").doing("reach the monitor")?;

        let (command, listener) = await_filter(&channel)?;
        let view = self.view.as_ref().map(|_| {
            credentials::drop_namespace_capabilities(true)?;
            rustix::fs::open(
                format!("/proc/{command}/root"),
                OFlags::PATH | OFlags::CLOEXEC,
                Mode::empty(),
            )
        });
        let view = view.transpose().doing("reach into the run")?;
        let transport: Arc<dyn Transport> = match descriptors {
            Some(descriptors) => Ptrace::start(
                command,
                descriptors,
                table.clone(),
                self.host.is_listener_taken,
            )
            .map_err(|error| {
                format!(
                    "{error}; a debugger may be tracing reins, or a container may forbid ptrace"
                )
            })
            .doing("trace the run")?,
            None => {
                Arc::new(Notify::new(take_listener(command, listener).doing("reach into the run")?))
            }
        };
        Ok(Started {
            tree: Arc::new(Tree::new(monitor, command)),
            traps,
            table,
            transport,
            view,
            channel,
            terminal,
            terminals,
        })
    }

    /// A user namespace keeps its members out of other processes as Landlock does, which would forbid mounts.
    fn confine_supervisor(&self, channel: Option<i32>) -> Result<Traps, Error> {
        let (landlock_abi, isolated) =
            (self.host.landlock_abi, self.view.as_ref().is_some_and(|view| view.is_isolated));
        rustix::thread::set_no_new_privs(true).doing("give up new privileges")?;
        let privileged = if self.view.is_some() {
            enter_user_namespace(isolated)
                .map_err(|error| format!("{error}; {NAMESPACE_ADVICE}"))
                .doing("make a user namespace")?;
            false
        } else {
            walls::enclose_supervisor(landlock_abi).doing("set up Landlock")?;
            credentials::drop_dangerous_capabilities().doing("drop capabilities")?
        };
        Ok(Traps {
            reads: self.readable.is_none() && !isolated,
            writes: self.traps_writes,
            privileged,
            landlock_abi,
            isolated,
            channel,
        })
    }

    fn prepare_to_supervise(&self) -> Result<Inheritance, Error> {
        let limit = process::getrlimit(Resource::Nofile);
        let _ = process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        // Once there are threads, each growth of the descriptor table stalls for milliseconds.
        drop(rustix::io::fcntl_dupfd_cloexec(&self.lifeline, ROOMY_TABLE));
        // Should the monitor be killed, its orphans come here and can still be ended.
        process::set_child_subreaper(Some(process::getpid())).doing("adopt orphans")?;
        Ok(Inheritance {
            blocked: Mask::of(&[&BLOCKED[..], &[libc::SIGCHLD]].concat()).block(),
            ignored_children: signal::set_default(libc::SIGCHLD),
            descriptor_limit: limit,
        })
    }
}

fn inherited_terminals(inner: Option<BorrowedFd<'_>>) -> Terminals {
    let standard = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    let kept = standard.into_iter().filter(|stream| inner.is_none() || !Terminal::is_own(*stream));
    Terminals::inherited(&kept.chain(inner).collect::<Vec<_>>())
}

/// The command's process, and the number of its listener there.
fn await_filter(channel: &OwnedFd) -> Result<(i32, i32), Error> {
    match Report::receive(channel) {
        Some((Report::Filtered { listener }, pid)) => Ok((pid, listener)),
        Some((Report::Failed(step, errno), _)) => Err(errno).doing(step.doing()),
        Some((Report::NoView(cause), _)) => Err(cause).doing("set up the run's mounts"),
        _ => Err("it ended at once").doing("start the monitor"),
    }
}

fn take_listener(command: i32, number: i32) -> Result<Listener, Errno> {
    let pidfd = process::pidfd_open(
        process::Pid::from_raw(command).ok_or(Errno::SRCH)?,
        PidfdFlags::empty(),
    )?;
    process::pidfd_getfd(pidfd, number, PidfdGetfdFlags::empty()).map(Listener)
}
