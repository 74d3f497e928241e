//! The supervisor's main thread: signals, the monitor's reports and the terminal.

use std::sync::Arc;

use reins_sys::signal::{self, Inbox, Mask, Received};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use super::report::{self, Report, Step};
use super::{BLOCKED, Doing, Ending, Error, Started, monitor};
use crate::backend::Pool;
use crate::run::Run;
use crate::terminal::Relay;
use crate::tree::Stat;
use crate::{Overlay, Overseer, Tree};

impl Started {
    /// Whether a person can be asked at this run's own terminal.
    pub fn has_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    /// Serves the run until its last process is gone.
    pub fn serve(
        self,
        overseer: Arc<dyn Overseer>,
        overlay: &mut dyn Overlay,
    ) -> Result<Ending, Error> {
        let inbox = Inbox::new(&Mask::of(&BLOCKED)).doing("collect signals")?;
        let run = Run::new(
            overseer,
            self.tree.clone(),
            self.traps,
            self.terminals,
            self.transport,
            self.view,
        )
        .doing("read /proc")?;
        let mut relay = self.terminal.map(|terminal| Relay::new(terminal, overlay));
        let pool = Pool::start(run.clone(), self.table).doing("start a thread")?;
        let mut never_ran = None;
        let ending = loop {
            let mut ready =
                vec![PollFd::new(&self.channel, PollFlags::IN), PollFd::new(&inbox, PollFlags::IN)];
            let patience = relay.as_ref().and_then(|relay| relay.interests(&mut ready));
            let _ = poll(
                &mut ready,
                patience.and_then(|patience| Timespec::try_from(patience).ok()).as_ref(),
            );
            let has_report = !ready[0].revents().is_empty();
            while let Some(received) = inbox.take() {
                pass_on(received, &self.tree, relay.as_mut());
            }
            relay.iter_mut().for_each(Relay::step);
            match has_report.then(|| Report::receive(&self.channel).map(|(report, _)| report)) {
                None | Some(Some(Report::Filtered { .. } | Report::NoView(_))) => {}
                Some(Some(Report::Stopped { signal })) => {
                    // Without a terminal there is no job control, and whoever stopped it will go on.
                    if let Some(relay) = relay
                        .as_mut()
                        .filter(|_| signal != libc::SIGSTOP || !self.tree.is_holding())
                    {
                        stop_too(&self.tree, relay, &pool);
                    }
                }
                Some(Some(Report::Failed(step, errno))) => {
                    never_ran = (step == Step::Exec).then_some(Ending::NeverRan(errno))
                }
                Some(Some(Report::Ended { status })) if libc::WIFSIGNALED(status) => {
                    break Ending::Killed(libc::WTERMSIG(status));
                }
                Some(Some(Report::Ended { status })) => {
                    break never_ran.unwrap_or(Ending::Exited(libc::WEXITSTATUS(status)));
                }
                Some(None) => {
                    monitor::end_descendants();
                    break Ending::Killed(libc::SIGKILL);
                }
            }
        };
        run.changes.close();
        report::acknowledge(&self.channel);
        // Its own end is all that is left of the monitor.
        let _ = rustix::process::waitpid(
            rustix::process::Pid::from_raw(self.tree.monitor),
            rustix::process::WaitOptions::empty(),
        );
        relay.iter_mut().for_each(Relay::withdraw);
        Mask::of(&[libc::SIGINT, libc::SIGTERM]).unblock();
        Ok(ending)
    }
}

fn pass_on(received: Received, tree: &Tree, relay: Option<&mut Relay<'_>>) {
    match (received.signal, relay) {
        (libc::SIGWINCH | libc::SIGCONT, Some(relay)) => relay.resume(),
        (libc::SIGTTIN | libc::SIGTTOU | libc::SIGXFSZ | libc::SIGIO, _) => {}
        // A run that shares the terminal has had its keys' signals already.
        (libc::SIGINT | libc::SIGQUIT | libc::SIGTSTP, Some(relay))
            if received.from_kernel && !relay.has_pty() => {}
        (number, _) => {
            Signal::from_named_raw(number).into_iter().for_each(|signal| tree.signal(signal))
        }
    }
}

/// Gives the terminal back to the shell until it says `fg`.
fn stop_too(tree: &Tree, relay: &mut Relay<'_>, pool: &Pool) {
    if Stat::of(tree.command).is_none_or(|stat| !stat.is_stopped) {
        return;
    }
    relay.withdraw();
    {
        let _undisturbed = pool.handovers.write();
        // The whole group, for a script that started reins. Only a pty kept it from hearing the key.
        let _ = signal::send(
            if relay.has_pty() { 0 } else { std::process::id() as i32 },
            libc::SIGTSTP,
        );
        let stop = Mask::of(&[libc::SIGTSTP]);
        stop.unblock();
        stop.block();
    }
    relay.resume();
    let _ = signal::send(if relay.has_pty() { -tree.command } else { tree.command }, libc::SIGCONT);
}
