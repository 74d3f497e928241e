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
mod walls;

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use reins_sys::seccomp::{Listener, landlock_abi};
use reins_sys::signal::{self, Mask};
use report::{Report, Step};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use rustix::process::{self, PidfdFlags, PidfdGetfdFlags, Resource, Rlimit};

use crate::Tree;
use crate::calls::Terminals;
use crate::table::{Table, Traps};
use crate::terminal::Terminal;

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
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Its whole environment.
    pub environment: Vec<(OsString, OsString)>,
    /// The trees that the kernel lets it read. With `None`, reads are trapped instead.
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
    /// The protections that this kernel cannot give.
    pub missing: Vec<&'static str>,
    traps: Traps,
    table: Table,
    listener: Listener,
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
        let privileged =
            crate::credentials::drop_dangerous_capabilities().doing("drop capabilities")?;
        let traps = Traps {
            reads: self.readable.is_none(),
            writes: self.traps_writes,
            privileged,
            landlock_abi: landlock_abi(),
        };
        let table = Table::new(traps);
        let filter = crate::filter::compile(&table, libc::SECCOMP_RET_USER_NOTIF);
        rustix::thread::set_no_new_privs(true).doing("give up new privileges")?;
        walls::enclose_supervisor(traps.landlock_abi).doing("set up Landlock")?;
        let walls = walls::for_command(traps.landlock_abi, self.readable.as_deref())
            .doing("set up Landlock")?;

        let limit = process::getrlimit(Resource::Nofile);
        let _ = process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        // Once there are threads, each growth of the descriptor table stalls for milliseconds.
        drop(rustix::io::fcntl_dupfd_cloexec(&self.lifeline, ROOMY_TABLE));
        let inheritance = Inheritance {
            blocked: Mask::of(&BLOCKED).block(),
            ignored_children: signal::set_default(libc::SIGCHLD),
            descriptor_limit: limit,
        };
        // Should the monitor be killed, its orphans come here and can still be ended.
        process::set_child_subreaper(Some(process::getpid())).doing("adopt orphans")?;
        let mut terminal = Terminal::find().doing("open a terminal")?;
        let inner = terminal.as_mut().and_then(|terminal| terminal.take_inner());
        let terminals = inherited_terminals(inner.as_ref().map(AsFd::as_fd));
        let (channel, monitors_end) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
                .doing("make a socket pair")?;

        let command = command::Command::new(&self, filter, walls, inheritance)
            .doing("pass on the command")?;
        let mut supervisors_own = Some((channel, terminal));

        let monitor = reins_sys::process::fork(|| {
            let terminal = supervisors_own.take().and_then(|(_, terminal)| terminal);
            monitor::run(command, &monitors_end, inner.as_ref(), terminal, &self.lifeline)
        });
        let monitor = monitor.doing("start the monitor")?.as_raw_nonzero().get();
        drop((monitors_end, inner));
        let (channel, terminal) = supervisors_own.ok_or("it is gone").doing("reach the monitor")?;

        let (command, listener) = await_listener(&channel)?;
        let (tree, missing) = (Arc::new(Tree::new(monitor, command)), walls::missing(traps));
        Ok(Started { tree, missing, traps, table, listener, channel, terminal, terminals })
    }
}

fn inherited_terminals(inner: Option<BorrowedFd<'_>>) -> Terminals {
    let standard = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    let kept = standard.into_iter().filter(|stream| inner.is_none() || !Terminal::is_own(*stream));
    Terminals::inherited(&kept.chain(inner).collect::<Vec<_>>())
}

fn await_listener(channel: &OwnedFd) -> Result<(i32, Listener), Error> {
    let (pid, number) = match Report::receive(channel) {
        Some(Report::Filtered { pid, listener }) => (pid, listener),
        Some(Report::Failed(Step::Filter, Errno::BUSY)) => {
            return Err("another supervisor already has this process's seccomp listener; reins cannot run inside reins").doing("filter system calls");
        }
        Some(Report::Failed(Step::Filter, Errno::INVAL | Errno::NOSYS)) => {
            return Err("it takes Linux 5.19 or later").doing("filter system calls");
        }
        Some(Report::Failed(step, errno)) => return Err(errno).doing(step.doing()),
        _ => return Err("it ended at once").doing("start the monitor"),
    };
    let pidfd = process::Pid::from_raw(pid)
        .ok_or(Errno::SRCH)
        .and_then(|pid| process::pidfd_open(pid, PidfdFlags::empty()));
    let listener =
        pidfd.and_then(|pidfd| process::pidfd_getfd(pidfd, number, PidfdGetfdFlags::empty()));
    let listener = listener.map_err(|errno| {
        format!("{errno}; a container's seccomp profile or Yama's scope 2 or 3 may forbid it")
    });
    Ok((pid, Listener(listener.doing("reach into the run")?)))
}
