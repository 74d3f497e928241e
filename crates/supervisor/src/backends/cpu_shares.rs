//! Gives each worker CPUs of its own while callers run in parallel. The kernel wakes every waiting
//! worker for a call, and the one on the caller's CPU, which has just become free, gets there first.

use parking_lot::Mutex;
use reins_sys::LogError;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Each call wakes them all, so more would cost more than they serve.
const MAX_SHARES: usize = 8;

pub struct CpuShares {
    all: CpuSet,
    count: usize,
    free: Mutex<Vec<CpuSet>>,
}

/// Keeps the thread that took it on some CPUs until it is dropped.
pub struct CpuShare<'a> {
    shares: &'a CpuShares,
    cpus: CpuSet,
}

impl CpuShares {
    /// Divides the CPUs that this thread may use.
    pub fn new() -> Self {
        Self::of(sched_getaffinity(None).unwrap_or_default())
    }

    fn of(all: CpuSet) -> Self {
        let count = MAX_SHARES.min(all.count() as usize);
        let mut shares = vec![CpuSet::new(); count];
        for (index, cpu) in (0..CpuSet::MAX_CPU).filter(|cpu| all.is_set(*cpu)).enumerate() {
            shares[index % count].set(cpu);
        }
        Self { all, count, free: Mutex::new(shares) }
    }

    /// How many workers are worth having.
    pub fn count(&self) -> usize {
        self.count.max(1)
    }

    pub fn take(&self) -> Option<CpuShare<'_>> {
        let cpus = self.free.lock().pop()?;
        sched_setaffinity(None, &cpus).log_error("keep a worker on its CPUs");
        Some(CpuShare { shares: self, cpus })
    }

    /// Lets this thread run anywhere. A new one inherits the CPUs of the one that started it.
    pub fn use_all(&self) {
        sched_setaffinity(None, &self.all).log_error("let a worker use every CPU");
    }
}

impl Drop for CpuShare<'_> {
    fn drop(&mut self) {
        self.shares.use_all();
        self.shares.free.lock().push(self.cpus);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_machine_has_few_workers_that_cover_every_cpu() {
        let mut all = CpuSet::new();
        (4..68).for_each(|cpu| all.set(cpu));
        let shares = CpuShares::of(all).free.into_inner();
        assert_eq!(Vec::from_iter(shares.iter().map(CpuSet::count)), [8; MAX_SHARES]);
        assert!((4..68).all(|cpu| shares.iter().any(|share| share.is_set(cpu))));
    }
}
