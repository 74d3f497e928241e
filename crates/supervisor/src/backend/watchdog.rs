//! Notices workers that are stuck in a call, such as the open of a FIFO. It has them replaced, and
//! wakes them when their caller dies or has a signal to handle.
//!
//! Each tick may wake an idle CPU, which in a virtual machine can take a millisecond from the run.
//! So the ticks are quick only while calls are likely to block.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::pool::{Interruption, Pool, Worker};
use crate::caller::SignalWatch;

/// A call that has taken this long is stuck.
const QUICK_TICK: Duration = Duration::from_millis(4);
const SLOW_TICK: Duration = Duration::from_millis(50);
const QUICK_TICKS_PER_ALERT: u32 = 8;
/// Checking a caller for signals means reading `/proc`.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Watchdog {
    thread: OnceLock<Thread>,
    is_asleep: AtomicBool,
    has_had_calls: AtomicBool,
    quick_ticks_left: AtomicU32,
}

/// A call that has been found stuck.
struct StuckCall {
    signals: SignalWatch,
    next_signal_check: Instant,
}

impl Watchdog {
    /// To be called as each call begins.
    pub fn note_call(&self) {
        self.has_had_calls.store(true, SeqCst);
        if self.is_asleep.load(SeqCst) && self.is_asleep.swap(false, SeqCst) {
            self.unpark();
        }
    }

    /// Makes the next ticks quick.
    pub fn alert(&self) {
        if self.quick_ticks_left.swap(QUICK_TICKS_PER_ALERT, SeqCst) == 0 {
            self.unpark();
        }
    }

    fn unpark(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    fn await_tick(&self) {
        if self.quick_ticks_left.load(SeqCst) > 0 {
            std::thread::sleep(QUICK_TICK);
            self.quick_ticks_left.fetch_sub(1, SeqCst);
        } else {
            std::thread::park_timeout(SLOW_TICK);
        }
    }

    /// Returns at once if a call has begun since the last time.
    fn await_call(&self) {
        self.is_asleep.store(true, SeqCst);
        if !self.has_had_calls.swap(false, SeqCst) {
            std::thread::park();
        }
        self.is_asleep.store(false, SeqCst);
    }
}

pub fn start(pool: Arc<Pool>) -> std::io::Result<()> {
    std::thread::Builder::new().name("watchdog".into()).spawn(move || watch(&pool)).map(drop)
}

fn watch(pool: &Arc<Pool>) {
    pool.watchdog.thread.get_or_init(std::thread::current);
    let mut stuck_calls: HashMap<u64, StuckCall> = HashMap::new();
    loop {
        pool.watchdog.await_tick();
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
            pool.watchdog.await_call();
        }
    }
}

impl StuckCall {
    fn found(pool: &Arc<Pool>, worker: &Worker, id: u64) -> Self {
        pool.replace(worker, id);
        // A program that has blocked once is likely to do so again.
        if *worker.interruption.lock() != Interruption::Forbidden {
            pool.watchdog.alert();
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
