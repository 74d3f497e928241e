//! The transport that gets calls as seccomp notifications.

use std::os::fd::AsFd;
use std::time::Instant;

use parking_lot::Mutex;
use reins_sys::seccomp::{Listener, Notification};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result, retry_on_intr};

use super::Transport;
use super::tether::{Costs, Tether};
use crate::call::{Handover, Reply};

pub struct Notify {
    listener: Listener,
    can_share_cpu: bool,
    /// For handovers that end the call too, and for those that must close first.
    costs: [Mutex<Costs>; 2],
}

impl Notify {
    pub fn new(listener: Listener) -> Self {
        Self {
            can_share_cpu: listener.share_cpu(true).is_ok(),
            listener,
            costs: Default::default(),
        }
    }

    fn is_deserted(&self) -> bool {
        let mut state = [PollFd::new(&self.listener, PollFlags::empty())];
        poll(&mut state, Some(&Timespec::default())).is_ok()
            && state[0].revents().contains(PollFlags::HUP)
    }

    /// `sharing_with` is the calling thread, if it and the worker trade one CPU.
    fn hand_over(&self, id: u64, handover: Handover, sharing_with: Option<i32>) -> Result<()> {
        let Handover { file, close_on_exec, must_close_first, created } = handover;
        let (costs, began) = (&self.costs[usize::from(must_close_first)], Instant::now());
        let tethered = sharing_with.filter(|_| costs.lock().favour_tether());
        let tether = tethered.and_then(Tether::new);
        let answers_too = !must_close_first && tether.is_none();
        let give = || self.listener.give(id, file.as_fd(), close_on_exec, answers_too);
        let given = if answers_too { give() } else { retry_on_intr(give) };
        drop((file, tether));
        if sharing_with.is_some() {
            // A caller that has its answer does not wait for the worker to wake again.
            costs
                .lock()
                .note(tethered.is_some(), began.elapsed() / if answers_too { 2 } else { 1 });
        }
        created.into_iter().for_each(|created| created.settle(given));
        if answers_too && given.is_ok() { Ok(()) } else { self.listener.answer(id, given) }
    }
}

impl Transport for Notify {
    fn receive(&self) -> Option<Notification> {
        loop {
            match self.listener.receive() {
                Err(Errno::INTR | Errno::NOENT) if !self.is_deserted() => {}
                other => return other.ok(),
            }
        }
    }

    fn is_waiting(&self, id: u64) -> bool {
        self.listener.is_waiting(id)
    }

    fn answer(
        &self,
        &Notification { id, tid, .. }: &Notification,
        reply: Result<Reply>,
        is_alone: bool,
    ) {
        // These fail only when the caller has died.
        let _ = match reply {
            Ok(Reply::Continue) => self.listener.resume(id),
            Ok(Reply::Value(value)) => self.listener.answer(id, Ok(value)),
            Ok(Reply::Descriptor(handover)) => {
                self.hand_over(id, handover, (self.can_share_cpu && is_alone).then_some(tid))
            }
            Ok(Reply::Instead(_)) => self.listener.answer(id, Err(Errno::NOSYS)),
            Err(errno) => self.listener.answer(id, Err(errno)),
        };
    }

    fn set_alone(&self, is_alone: bool) {
        let _ = self.listener.share_cpu(is_alone);
    }
}
