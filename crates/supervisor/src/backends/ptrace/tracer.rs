//! The thread that traces the run.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use reins_sys::LogError;
use reins_sys::ptrace::{self, Registers, Stop};
use reins_sys::seccomp::Notification;
use reins_sys::signal::{Mask, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};

use super::channel::Channel;
use super::queues::Ptrace;
use crate::table::{Disposition, Table};

pub struct Tracer {
    pub shared: Arc<Ptrace>,
    table: Arc<Table>,
    stops: SignalFd,
    /// The stops of other threads that came while one thread was being waited for.
    deferred: VecDeque<(i32, Stop)>,
    /// The threads whose call was allowed at its start, and has yet to pass the filter.
    pub cleared: HashSet<i32>,
    calls: u32,
    pub sees_every_call: bool,
    pub channel: Channel,
    /// Where each thread's address space has a page for the tracer's use.
    pub pages: HashMap<i32, u64>,
}

impl Tracer {
    pub fn new(
        shared: Arc<Ptrace>,
        channel: Channel,
        table: Arc<Table>,
        sees_every_call: bool,
    ) -> Result<Self> {
        Ok(Self {
            shared,
            table,
            stops: SignalFd::new(&Mask::of(&[libc::SIGCHLD]))?,
            deferred: VecDeque::new(),
            cleared: HashSet::new(),
            calls: 0,
            sees_every_call,
            channel,
            pages: HashMap::new(),
        })
    }

    pub fn sleep(&self) {
        let mut ready = [
            PollFd::new(&self.stops, PollFlags::IN),
            PollFd::new(&self.shared.wake_tracer, PollFlags::IN),
        ];
        poll(&mut ready, None).log_error("wait for a stop");
        let [has_stop, has_request] = ready.map(|source| !source.revents().is_empty());
        if has_stop {
            self.stops.take();
        }
        if has_request {
            rustix::io::read(&self.shared.wake_tracer, &mut [0; 8]).log_error("reset an eventfd");
        }
    }

    /// The next stop to handle, without waiting. Fails once no thread is left.
    pub fn next_stop(&mut self) -> Result<Option<(i32, Stop)>> {
        if let Some(stop) = self.deferred.pop_front() {
            return Ok(Some(stop));
        }
        let stop = ptrace::try_wait()?;
        if let Some((tid, stop)) = stop {
            self.forget_if_ended(tid, stop);
        }
        Ok(stop)
    }

    fn forget_if_ended(&mut self, tid: i32, stop: Stop) {
        let ended = match stop {
            Stop::Gone => [tid, tid],
            // A thread that runs a new program takes over the id of its process's first.
            Stop::Executed(former) => [tid, former],
            _ => return,
        };
        for tid in ended {
            self.shared.waiting.lock().remove(&tid);
            self.pages.remove(&tid);
            self.cleared.remove(&tid);
        }
    }

    /// The next stop of one thread. Fails if it has ended instead.
    pub fn wait_for(&mut self, wanted: i32) -> Result<Stop> {
        // Waiting for it alone could hang: a leader's exit is reported only after the others'.
        loop {
            let (tid, stop) = ptrace::wait_for_stop()?;
            self.forget_if_ended(tid, stop);
            if tid == wanted && !matches!(stop, Stop::Gone | Stop::Executed(_)) {
                return Ok(stop);
            }
            self.deferred.push_back((tid, stop));
            if tid == wanted {
                return Err(Errno::SRCH);
            }
        }
    }

    pub fn resume(&self, tid: i32, signal: i32) -> Result<()> {
        if self.sees_every_call {
            ptrace::resume_to_next_call(tid, signal)
        } else {
            ptrace::resume_freely(tid, signal)
        }
    }

    pub fn handle_stop(&mut self, tid: i32, stop: Stop) -> Result<()> {
        let is_cleared = self.cleared.remove(&tid);
        match stop {
            Stop::Gone => return Ok(()),
            Stop::WithGroup => return ptrace::listen(tid),
            Stop::Signal(signal) => return self.resume(tid, signal),
            Stop::Trapped if !is_cleared => return self.hold(tid, stop),
            Stop::Call if ptrace::is_entering(tid) == Ok(true) => return self.hold(tid, stop),
            Stop::Started(child) => {
                if let Some(&page) = self.pages.get(&tid) {
                    self.pages.entry(child).or_insert(page);
                }
            }
            _ => {}
        }
        self.resume(tid, 0)
    }

    /// Leaves the thread stopped, and queues its call for a worker if the table traps it.
    fn hold(&mut self, tid: i32, stop: Stop) -> Result<()> {
        let registers = Registers::of(tid)?;
        let number = registers.number();
        let args = registers.arguments();
        if stop != Stop::Trapped
            && !matches!(self.table.decide(number, &args), Disposition::Trap(_))
        {
            return self.resume(tid, 0);
        }
        self.calls = self.calls.wrapping_add(1);
        let id = u64::from(self.calls) << 32 | tid as u64;
        self.shared.waiting.lock().insert(tid, id);
        self.shared.calls.lock().push_back(Notification { id, tid, number, args });
        self.shared.arrival.notify_one();
        Ok(())
    }
}
