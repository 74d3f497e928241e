//! The thread that traces the run.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, mpsc};

use reins_sys::LogError;
use reins_sys::ptrace::{self, Registers, Stop};
use reins_sys::seccomp::Notification;
use reins_sys::signal::{Mask, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};

use super::injector::SyscallInjector;
use super::{Channel, Ptrace, Request};
use crate::backend::{ADOPTED, Backend};
use crate::call::Reply;
use crate::table::{Disposition, Table};

pub struct Tracer {
    shared: Arc<Ptrace>,
    table: Arc<Table>,
    stops: SignalFd,
    /// The stops of other threads that came while one thread was being waited for.
    deferred: VecDeque<(i32, Stop)>,
    /// The threads whose call was allowed at its start, and has yet to pass the filter.
    cleared: HashSet<i32>,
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

    pub fn run(mut self, command: i32, started: &mpsc::Sender<Result<()>>) {
        // The interruption is a first stop, from which it can be told to stop at every call.
        let seized = ptrace::seize(command)
            .and_then(|()| ptrace::interrupt(command))
            .and_then(|()| self.channel.send(&[]));
        started.send(seized).log_error("report that tracing has begun");
        while let Ok(stop) = self.next_stop() {
            // Handling fails only when the thread has died, and its death is another stop.
            if let Some((tid, stop)) = stop {
                self.handle_stop(tid, stop).log_error("handle a stop");
            }
            if let Some(pid) = self.shared.newcomers.lock().pop() {
                let seized = ptrace::seize(pid).and_then(|()| ptrace::interrupt(pid));
                let signal = if seized.is_ok() { ADOPTED } else { libc::SIGKILL };
                reins_sys::signal::send(pid, signal).log_error("let a shell go on");
                continue;
            }
            let request = self.shared.requests.lock().pop_front();
            match request {
                Some((id, request)) if self.shared.is_waiting(id) => {
                    self.handle_request(id as i32, request).log_error("answer a call");
                }
                None if stop.is_none() => self.sleep(),
                _ => {}
            }
        }
        // Nothing is left to trace. Dropping a request tells whoever waits for it.
        loop {
            self.shared.requests.lock().clear();
            self.sleep();
        }
    }

    fn sleep(&self) {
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
    fn next_stop(&mut self) -> Result<Option<(i32, Stop)>> {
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

    fn handle_stop(&mut self, tid: i32, stop: Stop) -> Result<()> {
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

    fn handle_request(&mut self, tid: i32, request: Request) -> Result<()> {
        let reply = match request {
            Request::Answer(reply) => reply,
            Request::CopyFd(number, sender) => {
                let mut injector = SyscallInjector::new(self, tid)?;
                let copied = injector.copy_fd(number);
                injector.return_to_call()?;
                sender.send(copied).log_error("pass on a descriptor");
                return Ok(());
            }
        };
        self.shared.waiting.lock().remove(&tid);
        if matches!(reply, Ok(Reply::Continue)) {
            if self.sees_every_call {
                self.cleared.insert(tid);
            }
            return self.resume(tid, 0);
        }
        let mut injector = SyscallInjector::new(self, tid)?;
        let result = reply.and_then(|reply| match reply {
            Reply::Continue => Ok(0),
            Reply::Value(value) => Ok(value),
            Reply::Descriptor(handover) => injector.install_fd(handover),
            Reply::Inject(calls) => {
                for (number, args) in calls {
                    injector.call(number, args).log_error("inject a call");
                }
                Ok(0)
            }
        });
        injector.finish(result)
    }
}
