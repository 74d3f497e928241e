//! The thread that traces the run.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, mpsc};

use reins_sys::ptrace::{self, Registers, Stop};
use reins_sys::seccomp::Notification;
use reins_sys::signal::{Inbox, Mask};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};

use super::puppet::Puppet;
use super::{Channel, Order, Ptrace};
use crate::backend::Transport;
use crate::call::Reply;
use crate::table::{Gate, Table};

pub struct Tracer {
    shared: Arc<Ptrace>,
    table: Arc<Table>,
    stops: Inbox,
    /// Those that came while one thread was being waited for.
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
        let (stops, (deferred, cleared, calls, pages)) =
            (Inbox::new(&Mask::of(&[libc::SIGCHLD]))?, Default::default());
        Ok(Self { shared, table, stops, deferred, cleared, calls, sees_every_call, channel, pages })
    }

    pub fn run(mut self, command: i32, started: &mpsc::Sender<Result<()>>) {
        // The interruption is a first stop, from which it can be told to stop at every call.
        let seized = ptrace::seize(command)
            .and_then(|()| ptrace::interrupt(command))
            .and_then(|()| self.channel.send(&[]));
        let _ = started.send(seized);
        while let Ok(stop) =
            self.deferred.pop_front().map_or_else(|| self.wait(false), |stop| Ok(Some(stop)))
        {
            // Each of these fails only when its thread has died, and that is another stop.
            let _ = stop.map(|(tid, stop)| self.attend(tid, stop));
            let order = self.shared.orders.lock().pop_front();
            match order {
                Some((id, order)) if self.shared.is_waiting(id) => _ = self.obey(id as i32, order),
                None if stop.is_none() => self.sleep(),
                _ => {}
            }
        }
        // Nothing is left to trace. Dropping an order tells whoever waits for it.
        loop {
            self.shared.orders.lock().clear();
            self.sleep();
        }
    }

    fn sleep(&self) {
        let mut ready = [
            PollFd::new(&self.stops, PollFlags::IN),
            PollFd::new(&self.shared.doorbell, PollFlags::IN),
        ];
        let _ = poll(&mut ready, None);
        let [has_stop, has_order] = ready.map(|source| !source.revents().is_empty());
        has_stop.then(|| self.stops.take());
        has_order.then(|| rustix::io::read(&self.shared.doorbell, &mut [0; 8]));
    }

    fn wait(&mut self, block: bool) -> Result<Option<(i32, Stop)>> {
        let stop = ptrace::wait(block)?;
        let ended = match stop {
            Some((tid, Stop::Gone)) => [tid, tid],
            // A thread that runs a new program takes over the id of its process's first.
            Some((tid, Stop::Executed(former))) => [tid, former],
            _ => return Ok(stop),
        };
        for tid in ended {
            self.shared.waiting.lock().remove(&tid);
            self.pages.remove(&tid);
            self.cleared.remove(&tid);
        }
        Ok(stop)
    }

    /// The next stop of one thread. Fails if it has ended instead.
    pub fn wait_for(&mut self, wanted: i32) -> Result<Stop> {
        // Waiting for it alone could hang: a first thread's end is told only after the others'.
        loop {
            match self.wait(true)?.ok_or(Errno::SRCH)? {
                (tid, stop) if tid == wanted && !matches!(stop, Stop::Gone | Stop::Executed(_)) => {
                    return Ok(stop);
                }
                (tid, stop) => {
                    self.deferred.push_back((tid, stop));
                    (tid != wanted).then_some(()).ok_or(Errno::SRCH)?;
                }
            }
        }
    }

    pub fn resume(&self, tid: i32, signal: i32) -> Result<()> {
        ptrace::resume(tid, self.sees_every_call, signal)
    }

    fn attend(&mut self, tid: i32, stop: Stop) -> Result<()> {
        let is_cleared = self.cleared.remove(&tid);
        match stop {
            Stop::Gone => return Ok(()),
            Stop::WithGroup => return ptrace::listen(tid),
            Stop::Signal(signal) => return self.resume(tid, signal),
            Stop::Trapped if !is_cleared => return self.hold(tid, true),
            Stop::Call if ptrace::is_entering(tid) == Ok(true) => return self.hold(tid, false),
            Stop::Started(child) => {
                if let Some(&page) = self.pages.get(&tid) {
                    self.pages.entry(child).or_insert(page);
                }
            }
            _ => {}
        }
        self.resume(tid, 0)
    }

    fn hold(&mut self, tid: i32, is_trapped: bool) -> Result<()> {
        let registers = Registers::of(tid)?;
        let (number, args) = (registers.number(), registers.arguments());
        if !is_trapped && !matches!(self.table.decide(number, &args), Gate::Trap(_)) {
            return self.resume(tid, 0);
        }
        self.calls = self.calls.wrapping_add(1);
        let id = u64::from(self.calls) << 32 | tid as u64;
        self.shared.waiting.lock().insert(tid, id);
        self.shared.calls.lock().push_back(Notification { id, tid, number, args });
        self.shared.arrival.notify_one();
        Ok(())
    }

    fn obey(&mut self, tid: i32, order: Order) -> Result<()> {
        let reply = match order {
            Order::Answer(reply) => reply,
            Order::Borrow(number, lend) => {
                let mut puppet = Puppet::new(self, tid)?;
                let lent = puppet.lend(number);
                puppet.return_to_call()?;
                let _ = lend.send(lent);
                return Ok(());
            }
        };
        self.shared.waiting.lock().remove(&tid);
        if matches!(reply, Ok(Reply::Continue)) {
            self.cleared.extend(self.sees_every_call.then_some(tid));
            return self.resume(tid, 0);
        }
        let mut puppet = Puppet::new(self, tid)?;
        let result = reply.and_then(|reply| match reply {
            Reply::Continue => Ok(0),
            Reply::Value(value) => Ok(value),
            Reply::Descriptor(handover) => puppet.take(handover),
            Reply::Instead(calls) => {
                calls.into_iter().for_each(|(number, args)| _ = puppet.call(number, args));
                Ok(0)
            }
        });
        puppet.finish(result)
    }
}
