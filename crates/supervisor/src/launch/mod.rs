//! Starting a run. There are three processes:
//!
//! ```text
//! supervisor ── monitor ── command ── …
//! ```
//!
//! The monitor leads the terminal, adopts orphans, and ends the tree if the supervisor dies.

mod command;
mod error;
mod image_root;
mod landlock;
mod launcher;
mod monitor;
mod mount_calls;
mod mounts;
mod report;
mod serve;
mod shells;
pub mod user_namespace;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use reins_sys::LogError;
use reins_sys::process::{Namespaces, fork_into};
use reins_sys::signal::{self, Mask};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, Resource, Rlimit};
use rustix::thread::CapabilitySet;

use self::command::Inheritance;
use self::error::Doing;
pub use self::error::Error;
pub use self::image_root::ImageRoot;
pub use self::launcher::{Launcher, Shells};
pub use self::mounts::{MountAccess, MountPlan, StagedFolder};
use self::report::Report;
use self::serve::BLOCKED;
pub use self::serve::{Ending, Started};
use self::shells::take_listener;
use self::user_namespace::IdMap;
pub use self::user_namespace::NAMESPACE_ADVICE;
use crate::backend::{Backend, BackendKind};
use crate::backends::{Channel, Notify, Ptrace};
use crate::host::{Host, has_succeeded, holds_in_child};
use crate::identity;
use crate::state::{Terminals, Traps};
use crate::table::Table;
use crate::terminal::Terminal;
use crate::tree::Tree;

/// How large the descriptor table is made before any thread starts.
const RESERVED_DESCRIPTORS: i32 = 4000;

const PTRACE_ADVICE: &str = "a debugger may be tracing reins, or a container may forbid ptrace";

impl Launcher {
    /// Starts the command, which waits at its `execve` until the run is supervised.
    ///
    /// The calling process must have only one thread, and is changed for good. It sets
    /// `no_new_privs`, enters a Landlock domain or a user namespace, drops capabilities, becomes a
    /// subreaper and blocks most signals. At the end of the run its other children may be killed.
    pub fn start(self) -> Result<Started, Error> {
        let (fd_channel, trap) = match self.backend {
            BackendKind::Notify => (None, libc::SECCOMP_RET_USER_NOTIF),
            BackendKind::Ptrace => {
                (Some(Channel::new().doing("make a socket pair")?), libc::SECCOMP_RET_TRACE)
            }
        };
        let traps = self.confine_supervisor(fd_channel.as_ref().map(Channel::number))?;
        let table = Arc::new(Table::new(traps));
        let filter = crate::filter::compile(&table, trap);
        let ruleset = landlock::for_command(traps.landlock_abi, self.readable.as_deref())
            .doing("set up Landlock")?;
        let inheritance = self.prepare_to_supervise()?;
        let command =
            command::Command::new(&self, filter, ruleset, inheritance, fd_channel.as_ref())
                .doing("pass on the command")?;

        let mut terminal = Terminal::find().doing("open a terminal")?;
        let pty = terminal.as_mut().and_then(Terminal::take_inner).map(monitor::Pty::new);
        let terminals = inherited_terminals(pty.as_ref().map(|pty| pty.inner.as_fd()));
        let (channel, monitors_end) = report::channel().doing("make a socket pair")?;
        // The monitor takes this in its copy of the memory, and so closes the supervisor's end.
        let mut supervisors_own = Some((channel, terminal));
        let namespaces = Namespaces { mounts: self.mounts.is_some(), pids: traps.isolated };
        let monitor = reins_sys::process::fork_into(namespaces, || {
            let terminal = supervisors_own.take().and_then(|(_, terminal)| terminal);
            let kept = kept_capabilities(traps);
            monitor::run(&self, kept, command, &monitors_end, pty.as_ref(), terminal)
        });
        let monitor = match monitor {
            Err(errno @ (Errno::PERM | Errno::ACCESS)) if namespaces.mounts => {
                Err(format!("{errno}; {NAMESPACE_ADVICE}")).doing("make a mount namespace")?
            }
            other => other.doing("start the monitor")?.as_raw_nonzero().get(),
        };
        self.release_output();
        drop(monitors_end);
        drop(pty);
        let (channel, terminal) = supervisors_own.ok_or("it is gone").doing("reach the monitor")?;

        let (command, listener) = await_filter(&channel)?;
        let root = match self.mounts {
            Some(_) => Some(open_root(command, traps).doing("reach into the run")?),
            None => None,
        };
        let backend: Arc<dyn Backend> = match fd_channel {
            Some(fd_channel) => {
                Ptrace::start(command, fd_channel, table.clone(), self.host.is_listener_taken)
                    .map_err(|error| format!("{error}; {PTRACE_ADVICE}"))
                    .doing("trace the run")?
            }
            None => {
                Arc::new(Notify::new(take_listener(command, listener).doing("reach into the run")?))
            }
        };
        let tree = Arc::new(Tree::new(monitor, command, self.role));
        Ok(Started { tree, traps, table, backend, root, channel, terminal, terminals })
    }

    /// Keeps the supervisor out of other processes. A Landlock domain would forbid mounts, so a run
    /// with mounts relies on its user namespace, which has the same effect.
    fn confine_supervisor(&self, channel: Option<i32>) -> Result<Traps, Error> {
        let landlock_abi = self.host.landlock_abi;
        let isolated = self.mounts.as_ref().is_some_and(|mounts| mounts.is_isolated);
        rustix::thread::set_no_new_privs(true).doing("give up new privileges")?;
        let privileged = if self.mounts.is_some() {
            let ids = user_namespace::enter(isolated)
                .map_err(|error| format!("{error}; {NAMESPACE_ADVICE}"))
                .doing("make a user namespace")?;
            ids == IdMap::All
        } else {
            landlock::enclose_supervisor(landlock_abi).doing("set up Landlock")?;
            identity::drop_dangerous_capabilities().doing("drop capabilities")?
        };
        Ok(Traps {
            reads: self.readable.is_none() && (!isolated || self.traps_isolated_reads),
            writes: self.traps_writes,
            privileged,
            landlock_abi,
            isolated,
            private_ports: self.private_ports,
            channel,
        })
    }

    fn prepare_to_supervise(&self) -> Result<Inheritance, Error> {
        let limit = process::getrlimit(Resource::Nofile);
        process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })
            .log_error("raise the limit on descriptors");
        // Once there are threads, each growth of the descriptor table stalls for milliseconds.
        rustix::io::fcntl_dupfd_cloexec(&self.lifeline, RESERVED_DESCRIPTORS)
            .log_error("grow the descriptor table");
        // Should the monitor be killed, its orphans come here and can still be ended.
        process::set_child_subreaper(Some(process::getpid())).doing("adopt orphans")?;
        Ok(Inheritance {
            blocked: Mask::of(&[&BLOCKED[..], &[libc::SIGCHLD]].concat()).block(),
            ignored_children: signal::set_default(libc::SIGCHLD),
            descriptor_limit: limit,
        })
    }
}

/// The capabilities that a run with mounts has in its user namespace.
fn kept_capabilities(traps: Traps) -> CapabilitySet {
    if traps.privileged { identity::KEPT_BY_ROOT } else { CapabilitySet::empty() }
}

/// Opens the root of the run's mounts, and gives up all but what it takes to enter them.
fn open_root(command: i32, traps: Traps) -> Result<OwnedFd, Errno> {
    identity::keep_only(kept_capabilities(traps) | CapabilitySet::SYS_CHROOT)?;
    rustix::fs::open(format!("/proc/{command}/root"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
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
        Some((Report::MountsFailed(cause), _)) => Err(cause).doing("set up the run's mounts"),
        _ => Err("it ended at once").doing("start the monitor"),
    }
}

impl Host {
    /// Whether `--isolate` and `--stage` can work. There must be no other thread.
    pub fn has_user_namespaces() -> bool {
        holds_in_child(|| {
            let plan = MountPlan::default();
            user_namespace::enter(plan.is_isolated).is_ok()
                && has_succeeded(fork_into(Namespaces { mounts: true, pids: false }, || {
                    i32::from(plan.build().is_err())
                }))
        })
    }
}
