//! When the watchdog wakes.
//!
//! Each tick may wake an idle CPU, which in a virtual machine can take a millisecond from the run.
//! So the ticks are quick only while calls are likely to block.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread::Thread;
use std::time::Duration;

/// A call that has taken this long is stuck.
pub const QUICK_TICK: Duration = Duration::from_millis(4);
const SLOW_TICK: Duration = Duration::from_millis(50);
const QUICK_TICKS_PER_ALERT: u32 = 8;
#[derive(Default)]
pub struct Ticker {
    pub thread: OnceLock<Thread>,
    is_asleep: AtomicBool,
    has_had_calls: AtomicBool,
    quick_ticks_left: AtomicU32,
}

impl Ticker {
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

    pub fn await_tick(&self) {
        if self.quick_ticks_left.load(SeqCst) > 0 {
            std::thread::sleep(QUICK_TICK);
            self.quick_ticks_left.fetch_sub(1, SeqCst);
        } else {
            std::thread::park_timeout(SLOW_TICK);
        }
    }

    /// Returns at once if a call has begun since the last time.
    pub fn await_call(&self) {
        self.is_asleep.store(true, SeqCst);
        if !self.has_had_calls.swap(false, SeqCst) {
            std::thread::park();
        }
        self.is_asleep.store(false, SeqCst);
    }
}
