//! Records how each command ended, and the effects that undo cannot reach.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reins_model::{Action, Endpoint, Peer, Record, text};
use reins_policy::Policy;
use reins_supervisor::Tree;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::decide::{Actor, RunContext, record_of};
use crate::guards::observer::{Observer, Performed};
use crate::support::{Event, Shutdown, Watcher};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Each holds a descriptor.
const MAX_WATCHED: usize = 128;
const MAX_TARGET_BYTES: usize = 500;

pub struct Effects {
    run: Arc<RunContext>,
    watched: Mutex<Vec<Watched>>,
    /// Raised when `watched` stops being empty.
    has_work: Event,
}

/// A process whose end is to be recorded.
struct Watched {
    pidfd: OwnedFd,
    /// Written when it ends. The record of an effect is dropped if the process has failed.
    record: Record<'static>,
    /// Whether it is a request that has yet to connect to a server outside the run.
    awaits_connection: bool,
}

/// The record of something that undo cannot reach. `kind` is `push`, `publish`, `sql`, `tool` or `request`.
fn effect_record<'a>(
    policy: &Policy,
    actor: &'a dyn Actor,
    kind: &'a str,
    what: &str,
) -> Record<'a> {
    let target = text::shortened(&policy.redact(what), MAX_TARGET_BYTES).into_owned();
    Record { change: Some(kind.into()), ..record_of(actor, "effect", target) }
}

impl Effects {
    pub fn new(run: Arc<RunContext>) -> io::Result<Self> {
        Ok(Self { run, watched: Mutex::default(), has_work: Event::new()? })
    }

    /// Records the processes that have ended. Returns whether any other is still watched.
    pub fn record_ended(&self) -> bool {
        let mut watched = self.watched.lock();
        watched.retain_mut(|Watched { pidfd, record, awaits_connection }| {
            match reins_sys::process::wait_status(pidfd.as_fd()) {
                Ok(None) => return true,
                Err(_) if *awaits_connection && is_alive(record.pid) => return true,
                _ if *awaits_connection => {}
                Ok(Some(status)) => self.record(record, Some(shell_status(status))),
                Err(_) => self.record(record, None),
            }
            false
        });
        !watched.is_empty()
    }

    /// Records an effect that the proxy has seen, in place of what its program's arguments suggest.
    pub fn record_sent(&self, actor: &dyn Actor, kind: &str, what: &str) {
        let is_guess =
            |other: &Watched| other.record.pid == actor.pid() && is_request(&other.record);
        self.watched.lock().retain(|other| !is_guess(other));
        self.run.decider.note(&mut effect_record(&self.run.policy, actor, kind, what));
    }

    fn record(&self, record: &mut Record<'_>, status: Option<i32>) {
        let is_exit = record.action == "exit";
        if is_exit && status.is_some() {
            record.status = status;
            self.run.decider.note(record);
        } else if !is_exit && status.is_none_or(|status| status == 0) {
            self.run.decider.note(record);
        }
    }

    fn watch(&self, mut record: Record<'static>) {
        if self.watched.lock().len() >= MAX_WATCHED {
            self.record_ended();
        }
        let mut watched = self.watched.lock();
        // A wrapper, such as `npx` or `timeout`, has the same effect as the program that it starts.
        let is_same =
            |other: &Watched| record.action == "effect" && other.record.target == record.target;
        watched.retain(|other| !is_same(other) || !is_running(&other.pidfd));
        let pidfd =
            Pid::from_raw(record.pid).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        let awaits_connection = is_request(&record);
        match pidfd {
            Some(pidfd) if watched.len() < MAX_WATCHED => {
                watched.push(Watched { pidfd, record, awaits_connection });
            }
            _ => self.record(&mut record, None),
        }
        if watched.len() == 1 {
            self.has_work.raise();
        }
    }
}

impl Observer for Effects {
    fn performed(&self, &Performed { action, call, record, .. }: &Performed<'_>) {
        if let Action::Connect { to: Endpoint::Inet { .. }, peer: Peer::Outside } = action {
            for watched in self.watched.lock().iter_mut() {
                watched.awaits_connection &= watched.record.pid != call.pid();
            }
        }
        let (Action::Exec { .. }, Some(exec)) = (action, record) else { return };
        if let Some((kind, command)) = self.run.policy.effect_of(action) {
            let effect = effect_record(&self.run.policy, call, kind, &command);
            self.watch(Record { of: Some(exec.seq), ..effect.to_owned_record() });
        }
        if exec.command().is_some() {
            self.watch(Record { of: Some(exec.seq), pid: exec.pid, ..Record::note("exit", "") });
        }
    }
}

impl Watcher for Effects {
    const NAME: &'static str = "effects";

    fn run(&self, shutdown: &Shutdown) {
        shutdown.poll_after(&self.has_work, || self.record_ended().then_some(POLL_INTERVAL));
        self.record_ended();
    }
}

fn is_request(record: &Record<'_>) -> bool {
    record.change.as_deref() == Some("request")
}

fn is_alive(pid: i32) -> bool {
    Tree::parent_of(pid).is_some()
}

fn is_running(pidfd: &OwnedFd) -> bool {
    reins_sys::process::wait_status(pidfd.as_fd()) == Ok(None)
}

/// The number that a shell gives for a status from `wait`.
fn shell_status(status: i32) -> i32 {
    let status = ExitStatus::from_raw(status);
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}
