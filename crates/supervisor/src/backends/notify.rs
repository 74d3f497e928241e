//! The backend that gets calls as seccomp notifications.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use parking_lot::Mutex;
use reins_sys::LogError;
use reins_sys::seccomp::{Listener, Notification};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result, retry_on_intr};

use super::cpu_pin::{Costs, CpuPin};
use crate::backend::{Backend, Handover, Load, Reply};

pub struct Notify {
    listener: Listener,
    can_share_cpu: bool,
    /// The costs of plain handovers, and of those where the supervisor's copy must close first.
    plain_costs: Mutex<Costs>,
    closing_costs: Mutex<Costs>,
}

impl Notify {
    pub fn new(listener: Listener) -> Self {
        Self {
            can_share_cpu: listener.share_cpu(true).is_ok(),
            listener,
            plain_costs: Mutex::default(),
            closing_costs: Mutex::default(),
        }
    }

    fn has_no_callers(&self) -> bool {
        let mut state = [PollFd::new(&self.listener, PollFlags::empty())];
        poll(&mut state, Some(&Timespec::default())).is_ok()
            && state[0].revents().contains(PollFlags::HUP)
    }

    /// Installs a descriptor in the caller with `SECCOMP_IOCTL_NOTIF_ADDFD`, and ends its call.
    fn hand_over(&self, call: &Notification, handover: Handover) -> Result<()> {
        let Handover { file, close_on_exec, must_close_first, created } = handover;
        let costs = if must_close_first { &self.closing_costs } else { &self.plain_costs };
        let began = Instant::now();
        let tries_pinning = self.can_share_cpu && costs.lock().favour_pinning();
        let pin = if tries_pinning { CpuPin::new(call.tid) } else { None };

        // One ioctl can do both, unless something must happen before the caller runs on.
        let answers_too = !must_close_first && pin.is_none();
        let install = || self.listener.give(call.id, file.as_fd(), close_on_exec, answers_too);
        let installed = if answers_too { install() } else { retry_on_intr(install) };
        drop(file);
        drop(pin);
        if self.can_share_cpu {
            // A caller that has its answer does not wait for the worker to wake again.
            let cost = if answers_too { began.elapsed() / 2 } else { began.elapsed() };
            costs.lock().note(tries_pinning, cost);
        }
        if let Some(created) = created {
            created.remove_if_refused(installed);
        }
        if answers_too && installed.is_ok() {
            return Ok(());
        }
        self.listener.answer(call.id, installed)
    }
}

impl Backend for Notify {
    fn receive(&self) -> Option<Notification> {
        loop {
            match self.listener.receive() {
                Err(Errno::INTR | Errno::NOENT) if !self.has_no_callers() => {}
                other => return other.ok(),
            }
        }
    }

    fn is_waiting(&self, id: u64) -> bool {
        self.listener.is_waiting(id)
    }

    fn answer(&self, call: &Notification, reply: Result<Reply>) {
        let answered = match reply {
            Ok(Reply::Continue) => self.listener.resume(call.id),
            Ok(Reply::Value(value)) => self.listener.answer(call.id, Ok(value)),
            Ok(Reply::Descriptor(handover)) => self.hand_over(call, handover),
            Ok(Reply::Inject(_)) => self.listener.answer(call.id, Err(Errno::NOSYS)),
            Err(errno) => self.listener.answer(call.id, Err(errno)),
        };
        // This fails only when the caller has died.
        answered.log_error("answer a call");
    }

    fn replace_fd(&self, id: u64, number: i32, file: OwnedFd) -> Result<()> {
        retry_on_intr(|| self.listener.give_as(id, file.as_fd(), number))
    }

    fn set_load(&self, load: Load) {
        if self.can_share_cpu {
            self.listener.share_cpu(load == Load::Serial).log_error("change how callers are woken");
        }
    }
}
