//! The backend that gets calls as ptrace stops. Only the thread that traces can act on a stopped
//! thread, so workers send it their answers.

mod channel;
mod injector;
mod tracer;

use std::collections::{HashMap, VecDeque};
use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};

pub use channel::{Channel, close_range};
use parking_lot::{Condvar, Mutex};
use reins_sys::seccomp::Notification;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::{Errno, Result};

use super::Backend;
use crate::call::Reply;
use crate::table::Table;
use reins_sys::LogError;

/// What a worker asks the tracer to do with a waiting thread.
enum Request {
    Answer(Result<Reply>),
    CopyFd(i32, mpsc::Sender<Result<OwnedFd>>),
}

pub struct Ptrace {
    calls: Mutex<VecDeque<Notification>>,
    arrival: Condvar,
    /// The id of each waiting thread's call. Its low half is the thread's own id.
    waiting: Mutex<HashMap<i32, u64>>,
    requests: Mutex<VecDeque<(u64, Request)>>,
    /// The processes that have joined the run, and wait to be traced.
    newcomers: Mutex<Vec<i32>>,
    wake_tracer: OwnedFd,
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
        let this = Arc::new(Self {
            calls: Mutex::default(),
            arrival: Condvar::new(),
            waiting: Mutex::default(),
            requests: Mutex::default(),
            newcomers: Mutex::default(),
            wake_tracer: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        });
        let (started, start) = mpsc::channel();
        let tracer = tracer::Tracer::new(this.clone(), channel, table, sees_every_call)?;
        std::thread::Builder::new()
            .name("tracer".into())
            .spawn(move || tracer.run(command, &started))?;
        start.recv().unwrap_or(Err(Errno::SRCH))?;
        Ok(this)
    }

    fn request(&self, id: u64, request: Request) {
        self.requests.lock().push_back((id, request));
        rustix::io::write(&self.wake_tracer, &1u64.to_ne_bytes()).log_error("wake the tracer");
    }
}

impl Backend for Ptrace {
    fn receive(&self) -> Option<Notification> {
        let mut calls = self.calls.lock();
        self.arrival.wait_while(&mut calls, |calls| calls.is_empty());
        calls.pop_front()
    }

    fn is_waiting(&self, id: u64) -> bool {
        self.waiting.lock().get(&(id as i32)) == Some(&id)
    }

    fn answer(&self, call: &Notification, reply: Result<Reply>) {
        self.request(call.id, Request::Answer(reply));
    }

    fn adopt(&self, pid: i32) -> bool {
        self.newcomers.lock().push(pid);
        rustix::io::write(&self.wake_tracer, &1u64.to_ne_bytes()).log_error("wake the tracer");
        true
    }

    fn copy_fd(&self, tid: i32, number: i32) -> Result<OwnedFd> {
        let id = *self.waiting.lock().get(&tid).ok_or(Errno::SRCH)?;
        let (sender, receiver) = mpsc::channel();
        self.request(id, Request::CopyFd(number, sender));
        receiver.recv().unwrap_or(Err(Errno::SRCH))
    }
}
