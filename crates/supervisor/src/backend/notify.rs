//! The transport that gets calls as seccomp notifications.

use std::os::fd::AsFd;

use reins_sys::seccomp::{Listener, Notification};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::Transport;
use crate::call::{Handover, Reply};

pub struct Notify {
    listener: Listener,
    can_share_cpu: bool,
}

impl Notify {
    pub fn new(listener: Listener) -> Self {
        Self { can_share_cpu: listener.share_cpu(true).is_ok(), listener }
    }

    fn is_deserted(&self) -> bool {
        let mut state = [PollFd::new(&self.listener, PollFlags::empty())];
        poll(&mut state, Some(&Timespec::default())).is_ok()
            && state[0].revents().contains(PollFlags::HUP)
    }

    /// `sharing_with` is the calling thread, if it and the worker trade one CPU.
    fn hand_over(&self, id: u64, handover: Handover, sharing_with: Option<i32>) -> Result<()> {
        let Handover { file, close_on_exec, must_close_first, created } = handover;
        let tether = sharing_with.and_then(Tether::new);
        let answers_too = !must_close_first && tether.is_none();
        let give = || self.listener.give(id, file.as_fd(), close_on_exec, answers_too);
        let given = if answers_too { give() } else { retry_on_intr(give) };
        drop((file, tether));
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

/// Keeps a waiting thread on the worker's CPU until this is dropped.
///
/// A caller must wake up to take a descriptor, and for that the kernel sends it to an idle CPU even
/// when told to share one. In a virtual machine, waking that CPU costs three times as much as all
/// the rest of an open. The thread runs none of its own code meanwhile, so it never sees the change.
struct Tether(Option<Pid>, CpuSet);

impl Tether {
    fn new(tid: i32) -> Option<Self> {
        let (thread, cpu, mut here) = (Some(Pid::from_raw(tid)?), sched_getcpu(), CpuSet::new());
        let own = sched_getaffinity(thread)
            .ok()
            .filter(|own| own.count() > 1 && cpu < CpuSet::MAX_CPU && own.is_set(cpu))?;
        here.set(cpu);
        sched_setaffinity(thread, &here).ok().map(|()| Self(thread, own))
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        let _ = sched_setaffinity(self.0, &self.1);
    }
}
