//! Keeps the handover of a descriptor on one CPU, where that pays.
//!
//! A caller must wake up to take a descriptor, and for that the kernel sends it to an idle CPU even
//! when told to share one. In a virtual machine, waking that CPU costs anything from half as much
//! as the rest of an open to three times as much, depending on the host. So both ways are timed.

use std::time::Duration;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// Of each round of handovers, the last few try the slower way. They come together, since a CPU
/// that was woken a moment ago wakes faster.
const ROUND: u32 = 256;
const TRIAL: u32 = 8;

/// Keeps a waiting thread on the worker's CPU until this is dropped. The thread runs none of its
/// own code meanwhile, so it never sees the change.
pub struct Tether(Option<Pid>, CpuSet);

impl Tether {
    pub fn new(tid: i32) -> Option<Self> {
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

/// What a handover has lately cost, without a tether and with one.
#[derive(Default)]
pub struct Costs {
    typical: [Duration; 2],
    count: u32,
}

impl Costs {
    pub fn favour_tether(&self) -> bool {
        let is_trial = self.count % ROUND >= ROUND - TRIAL;
        (self.typical[1] < self.typical[0]) != is_trial
    }

    /// Moves by a bounded step, so that one preempted handover counts for little.
    pub fn note(&mut self, was_tethered: bool, cost: Duration) {
        let typical = &mut self.typical[usize::from(was_tethered)];
        *typical = match typical.is_zero() {
            true => cost,
            false => (*typical * 3 + cost.min(*typical * 3 / 2)) / 4,
        };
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
                let way = costs.favour_tether();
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
