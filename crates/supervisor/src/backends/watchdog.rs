//! Notices workers that are stuck in a call, such as the open of a FIFO. It has them replaced, and
//! wakes them when their caller dies or has a signal to handle.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::pool::{Interruption, Pool, Worker};
use super::ticker::QUICK_TICK;
use crate::caller::SignalWatch;

/// Checking a caller for signals means reading `/proc`.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// A call that has been found stuck.
struct StuckCall {
    signals: SignalWatch,
    next_signal_check: Instant,
}

pub fn start(pool: Arc<Pool>) -> std::io::Result<()> {
    std::thread::Builder::new().name("watchdog".into()).spawn(move || watch(&pool)).map(drop)
}

fn watch(pool: &Arc<Pool>) {
    pool.ticker.thread.get_or_init(std::thread::current);
    let mut stuck_calls: HashMap<u64, StuckCall> = HashMap::new();
    loop {
        pool.ticker.await_tick();
        let mut known = std::mem::take(&mut stuck_calls);
        let mut is_busy = false;
        let workers = pool.workers.lock().clone();
        for worker in workers {
            let Some((id, began)) = *worker.call.lock() else { continue };
            is_busy = true;
            if began.elapsed() < QUICK_TICK {
                continue;
            }
            let mut call = known.remove(&id).unwrap_or_else(|| StuckCall::found(pool, &worker, id));
            call.interrupt_if_due(pool, &worker, id);
            stuck_calls.insert(id, call);
        }
        pool.fill();
        if !is_busy {
            pool.ticker.await_call();
        }
    }
}

impl StuckCall {
    fn found(pool: &Arc<Pool>, worker: &Worker, id: u64) -> Self {
        pool.replace(worker, id);
        // A program that has blocked once is likely to do so again.
        if *worker.interruption.lock() != Interruption::Forbidden {
            pool.ticker.alert();
        }
        Self { signals: SignalWatch::default(), next_signal_check: Instant::now() }
    }

    fn interrupt_if_due(&mut self, pool: &Pool, worker: &Worker, id: u64) {
        let mut interruption = worker.interruption.lock();
        if *interruption == Interruption::Forbidden
            || !worker.is_serving(id)
            || Instant::now() < self.next_signal_check
        {
            return;
        }
        self.next_signal_check = Instant::now() + SIGNAL_CHECK_INTERVAL;
        if !pool.backend.is_waiting(id) || self.signals.is_due(worker.caller.load(Relaxed)) {
            *interruption = Interruption::Sent;
            reins_sys::signal::wake(worker.thread.load(Relaxed));
        }
    }
}
