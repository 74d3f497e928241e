//! Further programs that join a live run, for `reins shell`.
//!
//! Nothing inside the run is reins's own, so the monitor starts each one, with a filter and a
//! Landlock domain like the command's. The supervisor then serves that filter too.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;

use reins_sys::LogError;
use rustix::stdio;

use super::command::Command;
use super::report::{self, Report};
use super::take_listener;
use crate::backend::{Notify, Pool};
use crate::context::Context;
use crate::table::Table;

/// What joins a run, and when.
#[non_exhaustive]
pub struct Shells {
    /// Each connection starts the program once, and is its standard input.
    pub listener: UnixListener,
    /// The program and its arguments.
    pub command: Vec<OsString>,
}

impl Shells {
    /// No program of the run must be able to reach `listener`.
    pub fn new(listener: UnixListener, command: Vec<OsString>) -> Self {
        Self { listener, command }
    }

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
    table: &Arc<Table>,
    pid: i32,
    listener: i32,
) -> io::Result<Option<Arc<Pool>>> {
    if context.backend.adopt(pid) {
        return Ok(None);
    }
    let backend = Arc::new(Notify::new(take_listener(pid, listener)?));
    Pool::start_on(backend, context.clone(), table.clone()).map(Some)
}
