//! The three kinds of call that init looks at: starting a program, connecting and listening.

use std::fs::File;
use std::io;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use reins_session::frame::Sender;
use reins_sys::LogError;
use reins_sys::seccomp::{self, Listener, Notification};
use rustix::io::Errno;

use super::call::{Call, Outcome};
use super::docker::Docker;
use super::exec::Reporter;
use super::loopback::{self, ServerWatch};
use crate::commands::MAX_WAITING;
use crate::messages::Setup;

const TRAPPED: [libc::c_long; 4] =
    [libc::SYS_execve, libc::SYS_execveat, libc::SYS_connect, libc::SYS_listen];

/// Filters the calling thread, and all that it starts.
pub fn trap() -> io::Result<Listener> {
    let filter = crate::filter::compile(TRAPPED.map(|call| (call, libc::SECCOMP_RET_USER_NOTIF)));
    let listener = seccomp::install_with_listener(&filter)
        .or_else(|_| seccomp::install_with_interruptible_listener(&filter))?;
    Ok(Listener(listener))
}

struct Workers {
    listener: Listener,
    reporter: Arc<Reporter>,
    servers: ServerWatch,
    docker: Docker,
    queue: Mutex<mpsc::Receiver<Notification>>,
    /// How many calls are queued or being served.
    busy: Mutex<usize>,
}

/// Serves the calls on threads of their own, since one may wait for a person.
pub fn serve(listener: Listener, reports: File, events: Sender, setup: &Setup) -> io::Result<()> {
    let (sender, queue) = mpsc::channel();
    let workers = Arc::new(Workers {
        listener,
        reporter: Reporter::start(reports)?,
        servers: ServerWatch::start(events),
        docker: Docker::new(setup),
        queue: Mutex::new(queue),
        busy: Mutex::new(0),
    });
    std::thread::spawn(move || workers.dispatch(&sender));
    Ok(())
}

impl Workers {
    fn dispatch(self: Arc<Self>, queue: &mpsc::Sender<Notification>) {
        let mut threads = 0;
        loop {
            let notification = match self.listener.receive() {
                Ok(notification) => notification,
                Err(Errno::INTR | Errno::NOENT) => continue,
                Err(_) => return,
            };
            let mut busy = self.busy.lock();
            *busy += 1;
            if *busy > threads && threads < MAX_WAITING {
                let this = self.clone();
                let spawned = std::thread::Builder::new().spawn(move || this.work());
                threads += usize::from(spawned.is_ok());
            }
            queue.send(notification).log_error("queue a call");
        }
    }

    fn work(&self) {
        let next = || self.queue.lock().recv();
        while let Ok(notification) = next() {
            let answered = match self.handle(&Call { listener: &self.listener, notification }) {
                Outcome::Continue => self.listener.resume(notification.id),
                Outcome::Return(result) => self.listener.answer(notification.id, result),
            };
            answered.log_error("answer a call");
            *self.busy.lock() -= 1;
        }
    }

    fn handle(&self, call: &Call<'_>) -> Outcome {
        match call.notification.number.into() {
            libc::SYS_connect => loopback::connect(call).unwrap_or(Outcome::Continue),
            libc::SYS_listen => {
                self.servers.look_soon();
                Outcome::Continue
            }
            _ => match self.reporter.report(call) {
                Ok(program) => {
                    self.docker.start_for(&program);
                    Outcome::Continue
                }
                Err(outcome) => outcome,
            },
        }
    }
}
