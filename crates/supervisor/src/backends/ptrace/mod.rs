//! The backend that gets calls as ptrace stops. Only the thread that traces can act on a stopped
//! thread, so workers send it their answers.

mod channel;
mod injector;
mod queues;
mod tracer;

use std::sync::{Arc, mpsc};

use parking_lot::{Condvar, Mutex};
use reins_sys::{LogError, ptrace};
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::{Errno, Result};

pub use self::channel::Channel;
use self::injector::SyscallInjector;
pub use self::queues::Ptrace;
use self::queues::Request;
use self::tracer::Tracer;
use crate::backend::{ADOPTED, Backend, Reply};
use crate::table::Table;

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
        let tracer = Tracer::new(this.clone(), channel, table, sees_every_call)?;
        std::thread::Builder::new()
            .name("tracer".into())
            .spawn(move || tracer.run(command, &started))?;
        start.recv().unwrap_or(Err(Errno::SRCH))?;
        Ok(this)
    }
}

impl Tracer {
    fn run(mut self, command: i32, started: &mpsc::Sender<Result<()>>) {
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
            Request::ReplaceFd(number, file, sender) => {
                let mut injector = SyscallInjector::new(self, tid)?;
                let replaced = injector.replace_fd(number, file);
                injector.return_to_call()?;
                sender.send(replaced).log_error("report a replaced descriptor");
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
