//! The workers that serve trapped calls.
//!
//! A single caller is served fastest by one worker on the same CPU, and parallel callers by a
//! worker on each CPU. A worker whose call blocks stops counting as active, and a spare one takes
//! its place.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::time::Instant;

use linux_raw_sys::general::{__NR_connect, __NR_execve, __NR_sendmsg, __NR_sendto};
use parking_lot::{Condvar, Mutex, RwLock};
use reins_sys::seccomp::Notification;
use rustix::io::Errno;

use super::cpu_shares::CpuShares;
use super::ticker::Ticker;
use crate::backend::{Backend, HeldCaller, Load, Reply};
use crate::call;
use crate::guard::Guard;
use crate::state::Context;
use crate::table::{Disposition, Table};

const MAX_SPARE: usize = 8;
/// These can start a proxy or a relay, whose threads would inherit the worker's share of the CPUs.
const MAY_START_THREADS: [u32; 4] = [__NR_connect, __NR_sendto, __NR_sendmsg, __NR_execve];
/// Deep enough for judging, and small enough for thousands of waiting callers.
const STACK: usize = 1 << 20;

pub struct Pool {
    context: Arc<Context>,
    guard: Arc<dyn Guard>,
    table: Arc<Table>,
    pub(super) backend: Arc<dyn Backend>,
    cpus: CpuShares,
    /// How many workers should be taking calls, and how many are.
    wanted: AtomicUsize,
    active: AtomicUsize,
    spare: Mutex<usize>,
    wake_spare: Condvar,
    load: Mutex<LoadDetector>,
    pub(super) workers: Mutex<Vec<Arc<Worker>>>,
    pub(super) ticker: Ticker,
    /// Held while a descriptor is handed over. Interrupting that would give the caller descriptor
    /// 0.
    pub handovers: RwLock<()>,
}

/// Tells parallel work, where the same threads alternate, from a sequence of short-lived ones.
#[derive(Default)]
struct LoadDetector {
    /// The latest callers, newest first.
    recent: [i32; 4],
    /// Rises when an earlier caller returns, and falls when the same one calls again.
    alternation: u32,
}

impl LoadDetector {
    /// Notes a call. Returns `None` between the two thresholds, where the load counts as unchanged.
    fn observe(&mut self, tid: i32) -> Option<Load> {
        const STEP: u32 = 8;
        const PARALLEL: u32 = 24;
        const CEILING: u32 = 400;
        if self.recent[0] == tid {
            self.alternation = self.alternation.saturating_sub(1);
        } else {
            if self.recent.contains(&tid) {
                self.alternation = CEILING.min(self.alternation + STEP);
            }
            self.recent.rotate_right(1);
            self.recent[0] = tid;
        }
        match self.alternation {
            0 => Some(Load::Serial),
            PARALLEL.. => Some(Load::Parallel),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Worker {
    pub thread: AtomicI32,
    /// The id of the call that it is handling, and when it began to.
    pub call: Mutex<Option<(u64, Instant)>>,
    pub caller: AtomicI32,
    is_blocked: AtomicBool,
    pub interruption: Mutex<Interruption>,
}

impl Worker {
    pub fn is_serving(&self, id: u64) -> bool {
        self.call.lock().is_some_and(|(current, _)| current == id)
    }
}

/// Whether the watchdog may interrupt a worker's system call.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Interruption {
    #[default]
    Forbidden,
    Allowed,
    Sent,
}

struct WorkerCall<'a> {
    pool: &'a Arc<Pool>,
    worker: &'a Worker,
    id: u64,
}

impl HeldCaller for WorkerCall<'_> {
    fn is_waiting(&self) -> bool {
        self.pool.backend.is_waiting(self.id)
    }

    fn release_worker(&self) {
        self.pool.replace(self.worker, self.id);
    }

    fn replace_fd(&self, number: i32, file: OwnedFd) -> rustix::io::Result<()> {
        self.pool.backend.replace_fd(self.id, number, file)
    }

    fn is_a_thread(&self) -> bool {
        true
    }

    fn expect_blocking(&self) {
        self.pool.ticker.alert();
    }

    fn allow_interruption(&self) {
        *self.worker.interruption.lock() = Interruption::Allowed;
    }

    fn forbid_interruption(&self) {
        let before = std::mem::take(&mut *self.worker.interruption.lock());
        if before == Interruption::Sent {
            // Takes delivery of a signal that came too late, before it can hit a handover.
            std::thread::yield_now();
        }
    }
}

impl Pool {
    pub(super) fn start(
        backend: Arc<dyn Backend>,
        context: Arc<Context>,
        guard: Arc<dyn Guard>,
        table: Arc<Table>,
    ) -> std::io::Result<Arc<Self>> {
        reins_sys::signal::enable_waking();

        let pool = Arc::new(Self {
            backend,
            context,
            guard,
            table,
            cpus: CpuShares::new(),
            wanted: AtomicUsize::new(1),
            active: AtomicUsize::new(0),
            spare: Mutex::new(0),
            wake_spare: Condvar::new(),
            load: Mutex::default(),
            workers: Mutex::default(),
            ticker: Ticker::default(),
            handovers: RwLock::new(()),
        });
        pool.spawn_worker()?;
        Ok(pool)
    }

    fn spawn_worker(self: &Arc<Self>) -> std::io::Result<()> {
        let pool = self.clone();
        self.active.fetch_add(1, SeqCst);
        let spawned = std::thread::Builder::new()
            .name("worker".into())
            .stack_size(STACK)
            .spawn(move || pool.work());
        if spawned.is_err() {
            self.active.fetch_sub(1, SeqCst);
        }
        spawned.map(drop)
    }

    /// Wakes or spawns workers until as many are active as are wanted.
    pub(super) fn fill(self: &Arc<Self>) {
        let spare = self.spare.lock();
        let missing = self.wanted.load(SeqCst).saturating_sub(self.active.load(SeqCst));
        for _ in 0..missing {
            if *spare > 0 && self.wake_spare.notify_one() {
                self.active.fetch_add(1, SeqCst);
            } else if self.spawn_worker().is_err() {
                // The watchdog tries again.
                return;
            }
        }
    }

    /// Stops counting a worker as active until it has finished this call.
    pub(super) fn replace(self: &Arc<Self>, worker: &Worker, id: u64) {
        // The lock keeps the call from ending meanwhile.
        let call = worker.call.lock();
        let is_serving = call.is_some_and(|(current, _)| current == id);
        if is_serving && !worker.is_blocked.swap(true, SeqCst) {
            self.active.fetch_sub(1, SeqCst);
            drop(call);
            self.fill();
        }
    }

    /// Waits while there are too many workers. Returns false if this one is not needed even as a
    /// spare.
    fn await_turn(&self) -> bool {
        let is_surplus = || self.active.load(SeqCst) > self.wanted.load(SeqCst);
        if !is_surplus() {
            return true;
        }
        let mut spare = self.spare.lock();
        if is_surplus() {
            self.active.fetch_sub(1, SeqCst);
            if *spare >= MAX_SPARE {
                return false;
            }
            *spare += 1;
            self.wake_spare.wait(&mut spare);
            *spare -= 1;
        }
        true
    }

    fn work(self: Arc<Self>) {
        let worker = Arc::new(Worker::default());
        worker.thread.store(rustix::thread::gettid().as_raw_nonzero().get(), Relaxed);
        self.workers.lock().push(worker.clone());
        self.cpus.use_all();
        let mut share = None;
        while self.await_turn()
            && let Some(notification) = self.backend.receive()
        {
            let is_serial = self.wanted.load(Relaxed) == 1;
            if is_serial || MAY_START_THREADS.contains(&notification.number) {
                share = None;
            } else if share.is_none() {
                share = self.cpus.take();
            }
            self.serve(&worker, &notification);
            if worker.is_blocked.swap(false, SeqCst) {
                self.active.fetch_add(1, SeqCst);
            }
        }
        self.workers.lock().retain(|other| !Arc::ptr_eq(other, &worker));
    }

    fn serve(self: &Arc<Self>, worker: &Worker, notification: &Notification) {
        let Notification { id, tid, number, args } = *notification;
        worker.caller.store(tid, Relaxed);
        *worker.call.lock() = Some((id, Instant::now()));
        self.ticker.note_call();
        self.adapt_to_load(tid);
        let reply = match self.table.decide(number, &args) {
            Disposition::Trap(handler) => call::handle(
                &self.context,
                &self.guard,
                *handler,
                tid,
                args,
                &WorkerCall { pool: self, worker, id },
            ),
            _ => Err(Errno::NOSYS),
        };
        let handing_over = match reply {
            Ok(Reply::Descriptor(_)) => Some(self.handovers.read()),
            _ => None,
        };
        self.backend.answer(notification, reply);
        drop(handing_over);
        *worker.call.lock() = None;
    }

    fn adapt_to_load(self: &Arc<Self>, tid: i32) {
        let Some(mut detector) = self.load.try_lock() else { return };
        let Some(load) = detector.observe(tid) else { return };
        let wanted = match load {
            Load::Serial => 1,
            Load::Parallel => self.cpus.count(),
        };
        if self.wanted.load(Relaxed) != wanted {
            self.wanted.store(wanted, SeqCst);
            self.backend.set_load(load);
            self.fill();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load_after(detector: &mut LoadDetector, callers: impl Iterator<Item = i32>) -> Option<Load> {
        callers.filter_map(|tid| detector.observe(tid)).last()
    }

    #[test]
    fn only_callers_that_alternate_count_as_parallel() {
        let mut detector = LoadDetector::default();
        let one_after_another = (1..100).flat_map(|tid| [tid; 3]);
        assert_eq!(load_after(&mut detector, one_after_another), Some(Load::Serial));
        let alternating = [200, 201].into_iter().cycle().take(20);
        assert_eq!(load_after(&mut detector, alternating), Some(Load::Parallel));
        let one_again = std::iter::repeat_n(200, 500);
        assert_eq!(load_after(&mut detector, one_again), Some(Load::Serial));
    }
}
