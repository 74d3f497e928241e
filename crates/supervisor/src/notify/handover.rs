//! Gives a caller a descriptor that the supervisor has opened.

use std::os::fd::AsFd;

use reins_sys::seccomp::Listener;
use rustix::fs::{AtFlags, unlinkat};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::call::Handover;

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

/// `sharing_with` is the calling thread, if it and the worker trade one CPU.
pub fn hand_over(
    listener: &Listener,
    id: u64,
    handover: Handover,
    sharing_with: Option<i32>,
) -> Result<()> {
    let Handover { file, close_on_exec, must_close_first, created } = handover;
    let tether = sharing_with.and_then(Tether::new);
    let answers_too = !must_close_first && tether.is_none();
    let give = || listener.give(id, file.as_fd(), close_on_exec, answers_too);
    let given = if answers_too { give() } else { retry_on_intr(give) };
    drop((file, tether));
    if let (Err(Errno::MFILE), Some((directory, name))) = (given, created) {
        let _ = unlinkat(directory, name, AtFlags::empty());
    }
    if answers_too && given.is_ok() { Ok(()) } else { listener.answer(id, given) }
}
