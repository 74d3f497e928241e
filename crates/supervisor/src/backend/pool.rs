//! The workers that serve trapped calls.
//!
//! One caller is best served by one worker that trades a CPU with it, and parallel callers by a
//! worker for each CPU. A worker that has to wait steps aside, and another takes its place.

use std::sync::Arc;
use std::sync::atomic::{
    AtomicBool, AtomicI32, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst,
};

use parking_lot::{Condvar, Mutex, RwLock};
use reins_sys::seccomp::Notification;
use rustix::io::Errno;

use super::{Transport, watchdog};
use crate::call::{self, Held, Reply};
use crate::run::Run;
use crate::table::{Gate, Table};

const MOST_SPARE: usize = 8;
/// Deep enough for judging, and small enough for thousands of waiting callers.
const STACK: usize = 1 << 20;

pub struct Pool {
    run: Arc<Run>,
    table: Arc<Table>,
    pub(super) transport: Arc<dyn Transport>,
    cpus: usize,
    /// How many workers should be taking calls, and how many are.
    wanted: AtomicUsize,
    active: AtomicUsize,
    spare: Mutex<usize>,
    summons: Condvar,
    rhythm: Mutex<Rhythm>,
    pub(super) workers: Mutex<Vec<Arc<Worker>>>,
    pub(super) watchdog: watchdog::Watchdog,
    /// Held while a descriptor is handed over. Interrupting that would give the caller descriptor 0.
    pub handovers: RwLock<()>,
}

/// Tells callers that take turns from one that follows another.
#[derive(Default)]
struct Rhythm {
    recent: [i32; 4],
    alternation: u32,
}

#[derive(Default)]
pub struct Worker {
    pub thread: AtomicI32,
    /// The call in hand, or 0.
    pub call: AtomicU64,
    pub caller: AtomicI32,
    is_aside: AtomicBool,
    pub interruption: Mutex<Interruption>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Interruption {
    #[default]
    Barred,
    Allowed,
    Sent,
}

struct Holding<'a> {
    pool: &'a Arc<Pool>,
    worker: &'a Worker,
    id: u64,
}

impl Held for Holding<'_> {
    fn is_waiting(&self) -> bool {
        self.pool.transport.is_waiting(self.id)
    }

    fn step_aside(&self) {
        self.pool.replace(self.worker);
    }

    fn set_interruptible(&self, interruptible: bool) {
        let state = if interruptible { Interruption::Allowed } else { Interruption::Barred };
        if std::mem::replace(&mut *self.worker.interruption.lock(), state) == Interruption::Sent {
            // Takes delivery of a signal that came too late, before it can hit a handover.
            std::thread::yield_now();
        }
    }
}

impl Pool {
    pub fn start(run: Arc<Run>, table: Arc<Table>) -> std::io::Result<Arc<Self>> {
        reins_sys::signal::enable_waking();

        let cpus = rustix::thread::sched_getaffinity(None).map_or(1, |cpus| cpus.count() as usize);
        let (spare, summons, rhythm, workers, watchdog, handovers) = Default::default();
        let (wanted, active) = (AtomicUsize::new(1), AtomicUsize::new(0));
        let pool = Arc::new(Self {
            transport: run.transport.clone(),
            run,
            table,
            cpus,
            wanted,
            active,
            spare,
            summons,
            rhythm,
            workers,
            watchdog,
            handovers,
        });
        pool.hire()?;
        watchdog::start(pool.clone())?;
        Ok(pool)
    }

    fn hire(self: &Arc<Self>) -> std::io::Result<()> {
        let pool = self.clone();
        self.active.fetch_add(1, SeqCst);
        let hired = std::thread::Builder::new()
            .name("worker".into())
            .stack_size(STACK)
            .spawn(move || pool.work());
        hired.map(drop).inspect_err(|_| _ = self.active.fetch_sub(1, SeqCst))
    }

    /// Brings the workers that take calls up to strength.
    pub(super) fn fill(self: &Arc<Self>) {
        let spare = self.spare.lock();
        let missing = self.wanted.load(SeqCst).saturating_sub(self.active.load(SeqCst));
        for _ in 0..missing {
            if *spare > 0 && self.summons.notify_one() {
                self.active.fetch_add(1, SeqCst);
            } else if self.hire().is_err() {
                // The watchdog tries again.
                return;
            }
        }
    }

    pub(super) fn replace(self: &Arc<Self>, worker: &Worker) {
        if !worker.is_aside.swap(true, SeqCst) {
            self.active.fetch_sub(1, SeqCst);
            self.fill();
        }
    }

    /// Waits while there are too many workers. Returns false if this one is not needed even as a spare.
    fn await_turn(&self) -> bool {
        let is_surplus = || self.active.load(SeqCst) > self.wanted.load(SeqCst);
        if !is_surplus() {
            return true;
        }
        let mut spare = self.spare.lock();
        if is_surplus() {
            self.active.fetch_sub(1, SeqCst);
            if *spare >= MOST_SPARE.max(self.cpus) {
                return false;
            }
            *spare += 1;
            self.summons.wait(&mut spare);
            *spare -= 1;
        }
        true
    }

    fn work(self: Arc<Self>) {
        let worker = Arc::new(Worker::default());
        worker.thread.store(rustix::thread::gettid().as_raw_nonzero().get(), Relaxed);
        self.workers.lock().push(worker.clone());
        while self.await_turn()
            && let Some(notification) = self.transport.receive()
        {
            self.serve(&worker, &notification);
            if worker.is_aside.swap(false, SeqCst) {
                self.active.fetch_add(1, SeqCst);
            }
        }
        self.workers.lock().retain(|other| !Arc::ptr_eq(other, &worker));
    }

    fn serve(self: &Arc<Self>, worker: &Worker, notification: &Notification) {
        let Notification { id, tid, number, args } = *notification;
        worker.caller.store(tid, Relaxed);
        worker.call.store(id, SeqCst);
        self.watchdog.rouse();
        self.follow_rhythm(tid);
        let reply = match self.table.decide(number, &args) {
            Gate::Trap(handler) => {
                call::handle(&self.run, *handler, tid, args, &Holding { pool: self, worker, id })
            }
            _ => Err(Errno::NOSYS),
        };
        let undisturbed = matches!(reply, Ok(Reply::Descriptor(_))).then(|| self.handovers.read());
        self.transport.answer(notification, reply, self.wanted.load(Relaxed) == 1);
        drop(undisturbed);
        worker.call.store(0, SeqCst);
    }

    fn follow_rhythm(self: &Arc<Self>, tid: i32) {
        const STEP: u32 = 8;
        const PARALLEL: u32 = 24;
        const CEILING: u32 = 400;
        let Some(mut rhythm) = self.rhythm.try_lock() else { return };
        if rhythm.recent[0] == tid {
            rhythm.alternation = rhythm.alternation.saturating_sub(1);
        } else {
            let has_returned = rhythm.recent.contains(&tid);
            rhythm.alternation =
                CEILING.min(rhythm.alternation + if has_returned { STEP } else { 0 });
            rhythm.recent.rotate_right(1);
            rhythm.recent[0] = tid;
        }
        let wanted = match rhythm.alternation {
            0 => 1,
            PARALLEL.. => self.cpus,
            _ => return,
        };
        if self.wanted.load(Relaxed) != wanted {
            self.wanted.store(wanted, SeqCst);
            self.transport.set_alone(wanted == 1);
            self.fill();
        }
    }
}
