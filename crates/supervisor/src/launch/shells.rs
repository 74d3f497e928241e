//! Further programs that join a live run, for `reins shell`.
//!
//! Nothing inside the run is reins's own, so the monitor starts each one, with a filter and a
//! Landlock domain like the command's. The supervisor then serves that filter too.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use reins_sys::LogError;
use reins_sys::seccomp::Listener;
use rustix::io::Errno;
use rustix::process::{self, PidfdFlags, PidfdGetfdFlags};
use rustix::stdio;

use super::command::Command;
use super::launcher::Shells;
use super::report::{self, Report};
use crate::backends::{Notify, Pool, start_pool};
use crate::guard::Guard;
use crate::state::Context;
use crate::table::Table;

impl Shells {
    /// In the monitor. Only the child takes `command`, from its own copy of the memory.
    pub(super) fn start_one(
        &self,
        command: &mut Option<Command<'_>>,
        channel: &OwnedFd,
    ) -> io::Result<()> {
        let (client, _) = self.listener.accept()?;
        // The child holds reins's secrets until its `execve`, so it must be guarded from its birth.
        Report::ShellWanted.send(channel);
        if !report::is_acknowledged(channel) {
            return Ok(());
        }
        reins_sys::process::fork(|| {
            if use_as_input(&client).log_error("set a shell's streams").is_some()
                && let Some(command) = command.take()
                && let Ok(shell) = command.into_shell(&self.command)
            {
                let Err(_) = shell.exec(channel);
            }
            1
        })?;
        Ok(())
    }
}

fn use_as_input(client: &UnixStream) -> io::Result<()> {
    let nowhere = File::options().write(true).open("/dev/null")?;
    stdio::dup2_stdin(client)?;
    stdio::dup2_stdout(&nowhere)?;
    Ok(stdio::dup2_stderr(&nowhere)?)
}

/// In the supervisor, for a process that has just been filtered. A listener needs its own workers.
pub(super) fn serve(
    context: &Arc<Context>,
    guard: &Arc<dyn Guard>,
    table: &Arc<Table>,
    pid: i32,
    listener: i32,
) -> io::Result<Option<Arc<Pool>>> {
    if context.backend.adopt(pid) {
        return Ok(None);
    }
    let backend = Arc::new(Notify::new(take_listener(pid, listener)?));
    start_pool(backend, context, guard, table).map(Some)
}

pub fn take_listener(command: i32, number: i32) -> Result<Listener, Errno> {
    let pidfd = process::pidfd_open(
        process::Pid::from_raw(command).ok_or(Errno::SRCH)?,
        PidfdFlags::empty(),
    )?;
    process::pidfd_getfd(pidfd, number, PidfdGetfdFlags::empty()).map(Listener)
}
