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
/// Looking at a caller costs more than looking at a worker.
const TICKS_PER_LOOK: u32 = 5;
const TICKS_BEFORE_SLEEP: u32 = 25;

#[derive(Default)]
pub struct Watchdog {
    thread: OnceLock<Thread>,
    is_asleep: AtomicBool,
}

impl Watchdog {
    pub fn rouse(&self) {
        if self.is_asleep.load(SeqCst) && self.is_asleep.swap(false, SeqCst) {
            self.thread.get().inspect(|thread| thread.unpark());
        }
    }
}

pub fn start(pool: Arc<Pool>) -> std::io::Result<()> {
    std::thread::Builder::new().name("watchdog".into()).spawn(move || watch(&pool)).map(drop)
}

fn watch(pool: &Arc<Pool>) {
    pool.watchdog.thread.get_or_init(std::thread::current);
    // The calls that were in hand at the last tick, and for how many ticks.
    let mut in_hand: HashMap<u64, (u32, SignalWatch)> = HashMap::new();
    let mut idle_ticks = 0;
    loop {
        std::thread::sleep(TICK);
        let is_drowsy = idle_ticks >= TICKS_BEFORE_SLEEP;
        pool.watchdog.is_asleep.store(is_drowsy, SeqCst);
        let mut before = std::mem::take(&mut in_hand);
        let workers = pool.workers.lock().clone();
        for worker in workers {
            let id = worker.call.load(SeqCst);
            let (ticks, mut signals) = before.remove(&id).unwrap_or_default();
            if ticks > 0 {
                pool.replace(&worker);
            }
            let mut interruption = worker.interruption.lock();
            if ticks % TICKS_PER_LOOK == 1
                && *interruption != Interruption::Barred
                && worker.call.load(SeqCst) == id
                && (!pool.transport.is_waiting(id) || signals.is_due(worker.caller.load(Relaxed)))
            {
                *interruption = Interruption::Sent;
                reins_sys::signal::wake(worker.thread.load(Relaxed));
            }
            in_hand.extend((id != 0).then_some((id, (ticks + 1, signals))));
        }
        pool.fill();
        idle_ticks = if in_hand.is_empty() { idle_ticks + 1 } else { 0 };
        if is_drowsy && in_hand.is_empty() {
            std::thread::park();
            idle_ticks = 0;
        }
    }
}
