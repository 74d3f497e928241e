//! Keeps the handover of a descriptor on one CPU, where that pays.
//!
//! A caller must wake up to take a descriptor, and for that the kernel sends it to an idle CPU even
//! when told to share one. In a virtual machine, waking that CPU costs anything from half as much
//! as the rest of an open to three times as much, depending on the host. So both ways are timed.

use std::time::Duration;

use reins_sys::LogError;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// Of each round of handovers, the last few try the slower way. They come together, since a CPU
/// that was woken a moment ago wakes faster.
const ROUND: u32 = 256;
const TRIAL: u32 = 8;

/// Keeps a waiting thread on the worker's CPU until this is dropped. The thread runs none of its
/// own code meanwhile, so it never sees the change.
pub struct CpuPin {
    thread: Pid,
    /// The affinity to give back.
    original: CpuSet,
}

impl CpuPin {
    pub fn new(tid: i32) -> Option<Self> {
        let thread = Pid::from_raw(tid)?;
        let cpu = sched_getcpu();
        let original = sched_getaffinity(Some(thread)).ok()?;
        if original.count() <= 1 || cpu >= CpuSet::MAX_CPU || !original.is_set(cpu) {
            return None;
        }
        let mut here = CpuSet::new();
        here.set(cpu);
        sched_setaffinity(Some(thread), &here).ok()?;
        Some(Self { thread, original })
    }
}

impl Drop for CpuPin {
    fn drop(&mut self) {
        sched_setaffinity(Some(self.thread), &self.original).log_error("restore a caller's CPUs");
    }
}

/// What a handover has lately cost, with the caller pinned and without.
#[derive(Default)]
pub struct Costs {
    pinned: Duration,
    unpinned: Duration,
    count: u32,
}

impl Costs {
    pub fn favour_pinning(&self) -> bool {
        let is_trial = self.count % ROUND >= ROUND - TRIAL;
        (self.pinned < self.unpinned) != is_trial
    }

    /// Moves by a bounded step, so that one preempted handover counts for little.
    pub fn note(&mut self, was_pinned: bool, cost: Duration) {
        let typical = if was_pinned { &mut self.pinned } else { &mut self.unpinned };
        if typical.is_zero() {
            *typical = cost;
        } else {
            *typical = (*typical * 3 + cost.min(*typical * 3 / 2)) / 4;
        }
        self.count = self.count.wrapping_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cheaper_way_is_found_again_when_the_host_changes() {
        let mut costs = Costs::default();
        for microseconds in [[6, 12], [40, 12], [6, 12]] {
            let mut hand_over = || {
                let way = costs.favour_pinning();
                costs.note(way, Duration::from_micros(microseconds[usize::from(way)]));
                microseconds[usize::from(way)]
            };
            let paid: Vec<_> = (0..4 * ROUND).map(|_| hand_over()).collect();
            let least = microseconds[0].min(microseconds[1]);
            let dearer = paid[3 * ROUND as usize..].iter().filter(|&&cost| cost > least);
            assert_eq!(dearer.count(), TRIAL as usize);
        }
    }
}
