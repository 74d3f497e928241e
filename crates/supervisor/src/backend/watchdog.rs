//! Notices workers that are stuck in a call, such as the open of a FIFO. It has them replaced, and
//! wakes them when their caller dies or has a signal to handle.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use super::pool::{Interruption, Pool};
use crate::caller::SignalWatch;

const TICK: Duration = Duration::from_millis(4);
/// Checking a caller for signals means reading `/proc`, so it is done less often.
const TICKS_PER_SIGNAL_CHECK: u32 = 5;
const TICKS_BEFORE_SLEEP: u32 = 25;

#[derive(Default)]
pub struct Watchdog {
    thread: OnceLock<Thread>,
    is_asleep: AtomicBool,
}

impl Watchdog {
    pub fn wake(&self) {
        if self.is_asleep.load(SeqCst)
            && self.is_asleep.swap(false, SeqCst)
            && let Some(thread) = self.thread.get()
        {
            thread.unpark();
        }
    }
}

pub fn start(pool: Arc<Pool>) -> std::io::Result<()> {
    std::thread::Builder::new().name("watchdog".into()).spawn(move || watch(&pool)).map(drop)
}

fn watch(pool: &Arc<Pool>) {
    pool.watchdog.thread.get_or_init(std::thread::current);
    // The calls that were in progress at the last tick, and for how many ticks.
    let mut in_progress: HashMap<u64, (u32, SignalWatch)> = HashMap::new();
    let mut idle_ticks = 0;
    loop {
        std::thread::sleep(TICK);
        let may_sleep = idle_ticks >= TICKS_BEFORE_SLEEP;
        pool.watchdog.is_asleep.store(may_sleep, SeqCst);
        let mut before = std::mem::take(&mut in_progress);
        let workers = pool.workers.lock().clone();
        for worker in workers {
            let id = worker.call.load(SeqCst);
            let (ticks, mut signals) = before.remove(&id).unwrap_or_default();
            if ticks > 0 {
                pool.replace(&worker);
            }
            let mut interruption = worker.interruption.lock();
            if ticks % TICKS_PER_SIGNAL_CHECK == 1
                && *interruption != Interruption::Forbidden
                && worker.call.load(SeqCst) == id
                && (!pool.backend.is_waiting(id) || signals.is_due(worker.caller.load(Relaxed)))
            {
                *interruption = Interruption::Sent;
                reins_sys::signal::wake(worker.thread.load(Relaxed));
            }
            if id != 0 {
                in_progress.insert(id, (ticks + 1, signals));
            }
        }
        pool.fill();
        idle_ticks = if in_progress.is_empty() { idle_ticks + 1 } else { 0 };
        if may_sleep && in_progress.is_empty() {
            std::thread::park();
            idle_ticks = 0;
        }
    }
}
