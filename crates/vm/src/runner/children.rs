//! QEMU and the virtiofsd processes. None is of use without the others.

use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use reins_sys::LogError;
use reins_sys::seccomp::{self, Instruction};
use rustix::io::{FdFlags, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::attempt::Attempt;

const CANNOT_EXECUTE: i32 = 126;

pub struct Children {
    /// Their standard error.
    complaints: PipeWriter,
    started: Vec<(Pid, String)>,
}

impl Children {
    pub fn new(complaints: PipeWriter) -> Self {
        Self { complaints, started: Vec::new() }
    }

    /// Starts a program that inherits only `descriptors`. The caller must have one thread.
    pub fn start(
        &mut self,
        mut command: Command,
        descriptors: &[RawFd],
        filters: &[Vec<Instruction>],
    ) -> io::Result<()> {
        let name = command.get_program().display().to_string();
        // In a group of its own, it is spared the signals of the terminal's keys.
        command.process_group(0).stdin(Stdio::null()).stderr(self.complaints.try_clone()?);
        let child = reins_sys::process::fork(|| {
            let error = match restrict(descriptors, filters) {
                Ok(()) => command.exec(),
                Err(error) => error,
            };
            eprintln!("cannot run {name}: {error}");
            CANNOT_EXECUTE
        });
        self.started.push((child.attempt(format_args!("start {name}"))?, name));
        Ok(())
    }

    pub fn watch(self) -> Arc<Watched> {
        let watched =
            Arc::new(Watched { all: self.started, cause: Mutex::default(), ended: Condvar::new() });
        let this = watched.clone();
        std::thread::spawn(move || this.await_first_exit());
        watched
    }
}

fn restrict(kept: &[RawFd], filters: &[Vec<Instruction>]) -> io::Result<()> {
    for file in reins_sys::process::inherited_descriptors()? {
        if !kept.contains(&file.as_raw_fd()) {
            match rustix::io::fcntl_setfd(file, FdFlags::CLOEXEC) {
                // The ptrace backend's own descriptor must stay, and says so.
                Err(rustix::io::Errno::BADF) => {}
                other => other?,
            }
        }
    }
    // A run that is not supervised has nobody else to end it.
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::thread::set_no_new_privs(true)?;
    for filter in filters {
        seccomp::install(filter)?;
    }
    Ok(())
}

pub struct Watched {
    all: Vec<(Pid, String)>,
    /// How the first of them ended.
    cause: Mutex<Option<String>>,
    ended: Condvar,
}

impl Watched {
    pub fn have_ended(&self) -> bool {
        self.cause.lock().is_some()
    }

    /// Gives them this long to end, and then kills them. Returns how they ended.
    pub fn end(&self, timeout: Duration) -> String {
        let mut cause = self.cause.lock();
        self.ended.wait_while_for(&mut cause, |cause| cause.is_none(), timeout);
        cause.clone().unwrap_or_else(|| {
            self.kill_all_but(None);
            "it did not respond".into()
        })
    }

    fn await_first_exit(&self) {
        let Ok(Some((pid, status))) = retry_on_intr(|| process::wait(WaitOptions::empty())) else {
            return;
        };
        self.kill_all_but(Some(pid));
        let name = self.all.iter().find(|(known, _)| *known == pid).map_or("", |(_, name)| name);
        let status = ExitStatus::from_raw(status.as_raw());
        let cause = if status.success() {
            "its kernel panicked, or it was powered off".into()
        } else {
            format!("{name} ended with {status}")
        };
        *self.cause.lock() = Some(cause);
        self.ended.notify_all();
    }

    fn kill_all_but(&self, reaped: Option<Pid>) {
        for (pid, _) in self.all.iter().filter(|(pid, _)| Some(*pid) != reaped) {
            process::kill_process(*pid, Signal::KILL).log_error("end a part of the guest");
        }
    }
}
