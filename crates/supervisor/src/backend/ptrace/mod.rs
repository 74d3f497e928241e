//! The transport that gets calls as ptrace stops. Only the thread that traces can act on a stopped
//! thread, so workers send it their answers.

mod channel;
mod puppet;
mod tracer;

use std::collections::{HashMap, VecDeque};
use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};

pub use channel::{Channel, close_range};
use parking_lot::{Condvar, Mutex};
use reins_sys::seccomp::Notification;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::{Errno, Result};

use super::Transport;
use crate::call::Reply;
use crate::table::Table;

enum Order {
    Answer(Result<Reply>),
    Borrow(i32, mpsc::Sender<Result<OwnedFd>>),
}

pub struct Ptrace {
    calls: Mutex<VecDeque<Notification>>,
    arrival: Condvar,
    /// The id of each waiting thread's call. Its low half is the thread's own id.
    waiting: Mutex<HashMap<i32, u64>>,
    orders: Mutex<VecDeque<(u64, Order)>>,
    doorbell: OwnedFd,
}

impl Ptrace {
    /// Seizes the command, which waits for a byte on the channel.
    ///
    /// Someone else's seccomp listener outranks a tracer and would hide calls from it. With
    /// `sees_every_call`, threads stop before any filter runs.
    pub fn start(
        command: i32,
        channel: Channel,
        table: Arc<Table>,
        sees_every_call: bool,
    ) -> std::io::Result<Arc<Self>> {
        let (calls, arrival, waiting, orders) = Default::default();
        let doorbell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let (this, (started, start)) =
            (Arc::new(Self { calls, arrival, waiting, orders, doorbell }), mpsc::channel());
        let tracer = tracer::Tracer::new(this.clone(), channel, table, sees_every_call)?;
        std::thread::Builder::new()
            .name("tracer".into())
            .spawn(move || tracer.run(command, &started))?;
        start.recv().unwrap_or(Err(Errno::SRCH))?;
        Ok(this)
    }

    fn order(&self, id: u64, order: Order) {
        self.orders.lock().push_back((id, order));
        let _ = rustix::io::write(&self.doorbell, &1u64.to_ne_bytes());
    }
}

impl Transport for Ptrace {
    fn receive(&self) -> Option<Notification> {
        let mut calls = self.calls.lock();
        self.arrival.wait_while(&mut calls, |calls| calls.is_empty());
        calls.pop_front()
    }

    fn is_waiting(&self, id: u64) -> bool {
        self.waiting.lock().get(&(id as i32)) == Some(&id)
    }

    fn answer(&self, call: &Notification, reply: Result<Reply>, _: bool) {
        self.order(call.id, Order::Answer(reply));
    }

    fn borrow(&self, tid: i32, number: i32) -> Result<OwnedFd> {
        let (id, (lend, lent)) =
            (*self.waiting.lock().get(&tid).ok_or(Errno::SRCH)?, mpsc::channel());
        self.order(id, Order::Borrow(number, lend));
        lent.recv().unwrap_or(Err(Errno::SRCH))
    }
}
