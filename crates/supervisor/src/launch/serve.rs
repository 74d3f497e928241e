//! The supervisor's main thread: signals, the monitor's reports and the terminal.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use reins_sys::LogError;
use reins_sys::signal::{self, Mask, Received, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, waitpid};

use super::error::{Doing, Error};
use super::report::{self, Report, Step};
use super::{monitor, shells};
use crate::backend::Backend;
use crate::backends::{Pool, start_pool};
use crate::guard::Guard;
use crate::state::{Context, Terminals, Traps};
use crate::table::Table;
use crate::terminal::{Overlay, Relay, Terminal};
use crate::tree::{Stat, Tree};

const LAST_QUESTION_POLL_INTERVAL: std::time::Duration = std::time::Duration::from_millis(5);

impl Started {
    /// Whether a person can be asked at this run's own terminal.
    pub fn has_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    /// Serves the run until its last process is gone.
    pub fn supervise(
        self,
        guard: Arc<dyn Guard>,
        overlay: &mut dyn Overlay,
    ) -> Result<Ending, Error> {
        let signals = SignalFd::new(&Mask::of(&BLOCKED)).doing("collect signals")?;
        let context =
            Context::new(self.tree.clone(), self.traps, self.terminals, self.backend, self.root)
                .doing("read /proc")?;
        let mut relay = self.terminal.map(|terminal| Relay::new(terminal, overlay));
        let pool = start_pool(context.backend.clone(), &context, &guard, &self.table)
            .doing("start a thread")?;
        let mut pools = vec![pool];
        let mut never_ran = None;
        let ending = loop {
            let has_report = wait_for_input(&self.channel, &signals, relay.as_ref());
            while let Some(received) = signals.take() {
                forward_signal(received, &self.tree, relay.as_mut());
            }
            if let Some(relay) = &mut relay {
                relay.step();
            }
            if !has_report {
                continue;
            }
            let Some((report, sender)) = Report::receive(&self.channel) else {
                // The monitor was killed, and its orphans have come to this process.
                monitor::end_descendants();
                break Ending::Killed(libc::SIGKILL);
            };
            match report {
                Report::Stopped { signal } => {
                    let is_own_stop = signal == libc::SIGSTOP && self.tree.is_holding();
                    // Without a terminal there is no job control: whoever stopped it continues it.
                    if let Some(relay) = &mut relay
                        && !is_own_stop
                    {
                        suspend_supervisor(&self.tree, &*guard, relay, &pools);
                    }
                }
                Report::Failed(Step::Exec, errno) => never_ran = Some(Ending::NeverRan(errno)),
                Report::Ended { status } if libc::WIFSIGNALED(status) => {
                    break Ending::Killed(libc::WTERMSIG(status));
                }
                Report::Ended { status } => {
                    break never_ran.unwrap_or(Ending::Exited(libc::WEXITSTATUS(status)));
                }
                Report::ShellWanted => {
                    context.has_shells.store(true, Ordering::SeqCst);
                    report::acknowledge(&self.channel);
                }
                Report::Filtered { listener } => {
                    match shells::serve(&context, &guard, &self.table, sender, listener) {
                        Ok(pool) => pools.extend(pool),
                        Err(_) => {
                            signal::send(sender, libc::SIGKILL).log_error("end a shell");
                        }
                    }
                }
                Report::MountsFailed(_) | Report::Failed(..) => {}
            }
        };
        context.changes.close();
        serve_last_questions(&*guard, &signals, relay.as_mut());
        report::acknowledge(&self.channel);
        waitpid(Pid::from_raw(self.tree.monitor), WaitOptions::empty())
            .log_error("reap the monitor");
        if let Some(relay) = &mut relay {
            relay.withdraw();
        }
        Mask::of(&[libc::SIGINT, libc::SIGTERM]).unblock();
        Ok(ending)
    }
}

/// Keeps the prompt working while a question about the run's last changes is open.
fn serve_last_questions(guard: &dyn Guard, signals: &SignalFd, mut relay: Option<&mut Relay<'_>>) {
    while guard.has_open_questions() {
        while let Some(received) = signals.take() {
            if matches!(
                received.signal,
                libc::SIGINT | libc::SIGTERM | libc::SIGHUP | libc::SIGQUIT
            ) {
                return;
            }
        }
        if let Some(relay) = &mut relay {
            relay.step();
        }
        std::thread::sleep(LAST_QUESTION_POLL_INTERVAL);
    }
}

/// Waits for a report, a signal or the terminal. Returns whether there is a report.
fn wait_for_input(channel: &OwnedFd, signals: &SignalFd, relay: Option<&Relay<'_>>) -> bool {
    let mut sources =
        vec![PollFd::new(channel, PollFlags::IN), PollFd::new(signals, PollFlags::IN)];
    let timeout = relay.and_then(|relay| relay.interests(&mut sources));
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    poll(&mut sources, timeout.as_ref()).log_error("wait for input");
    !sources[0].revents().is_empty()
}

fn forward_signal(received: Received, tree: &Tree, relay: Option<&mut Relay<'_>>) {
    match (received.signal, relay) {
        (libc::SIGWINCH | libc::SIGCONT, Some(relay)) => relay.resume(),
        (libc::SIGTTIN | libc::SIGTTOU | libc::SIGXFSZ | libc::SIGIO, _) => {}
        // A run that shares the terminal has had its keys' signals already.
        (libc::SIGINT | libc::SIGQUIT | libc::SIGTSTP, Some(relay))
            if received.from_kernel && !relay.has_pty() => {}
        (number, _) => {
            if let Some(signal) = Signal::from_named_raw(number) {
                tree.signal(signal);
            }
        }
    }
}

/// Stops the supervisor along with the command, so that the shell has the terminal until `fg`.
fn suspend_supervisor(tree: &Tree, guard: &dyn Guard, relay: &mut Relay<'_>, pools: &[Arc<Pool>]) {
    if Stat::of(tree.command).is_none_or(|stat| !stat.is_stopped) {
        return;
    }
    relay.withdraw();
    guard.while_suspended(&|| {
        let _no_handovers = Vec::from_iter(pools.iter().map(|pool| pool.handovers.write()));
        // With a pty, the rest of this process group, such as a script that started reins, has not
        // seen the key.
        let stopped = if relay.has_pty() { 0 } else { std::process::id() as i32 };
        signal::send(stopped, libc::SIGTSTP).log_error("stop the supervisor");
        let stop = Mask::of(&[libc::SIGTSTP]);
        stop.unblock();
        stop.block();
    });
    relay.resume();
    let continued = if relay.has_pty() { -tree.command } else { tree.command };
    signal::send(continued, libc::SIGCONT).log_error("continue the command");
}

/// The signals that the supervisor blocks, and reads from a signalfd in its event loop.
#[rustfmt::skip]
pub const BLOCKED: [i32; 14] = [
    libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM,
    libc::SIGTSTP, libc::SIGCONT, libc::SIGWINCH, libc::SIGTTIN, libc::SIGTTOU, libc::SIGXFSZ, libc::SIGIO,
];

/// A run whose command is waiting for its first verdict.
pub struct Started {
    /// Its processes.
    pub tree: Arc<Tree>,
    pub(super) traps: Traps,
    pub(super) table: Arc<Table>,
    pub(super) backend: Arc<dyn Backend>,
    /// The root of the run's own mounts.
    pub(super) root: Option<OwnedFd>,
    pub(super) channel: OwnedFd,
    pub(super) terminal: Option<Terminal>,
    pub(super) terminals: Terminals,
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
