//! The workers' side: the queues of calls and answers that they share with the tracer.

use std::collections::{HashMap, VecDeque};
use std::os::fd::OwnedFd;
use std::sync::mpsc;

use parking_lot::{Condvar, Mutex};
use reins_sys::LogError;
use reins_sys::seccomp::Notification;
use rustix::io::{Errno, Result};

use crate::backend::{Backend, Reply};

/// What a worker asks the tracer to do with a waiting thread.
pub enum Request {
    Answer(Result<Reply>),
    CopyFd(i32, mpsc::Sender<Result<OwnedFd>>),
    ReplaceFd(i32, OwnedFd, mpsc::Sender<Result<()>>),
}

pub struct Ptrace {
    pub(super) calls: Mutex<VecDeque<Notification>>,
    pub(super) arrival: Condvar,
    /// The id of each waiting thread's call. Its low half is the thread's own id.
    pub(super) waiting: Mutex<HashMap<i32, u64>>,
    pub(super) requests: Mutex<VecDeque<(u64, Request)>>,
    /// The processes that have joined the run, and wait to be traced.
    pub(super) newcomers: Mutex<Vec<i32>>,
    pub(super) wake_tracer: OwnedFd,
}

impl Ptrace {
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

    fn replace_fd(&self, id: u64, number: i32, file: OwnedFd) -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        self.request(id, Request::ReplaceFd(number, file, sender));
        receiver.recv().unwrap_or(Err(Errno::SRCH))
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
