//! `--detach`: runs the supervisor on a terminal that outlives the user's.
//!
//! ```text
//! the user's reins ── terminal server ── supervisor
//! ```
//!
//! Each of the two children sends its parent one [`Report`] over a pipe.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use reins_policy::Places;
use reins_store::Runs;
use reins_sys::LogError;
use reins_ui::detached;
use rustix::fs::OFlags;
use rustix::process::{ioctl_tiocsctty, setsid};
use rustix::pty::{OpenptFlags, openpt, unlockpt};
use rustix::stdio;
use rustix::termios::{Winsize, tcsetwinsize};
use serde::{Deserialize, Serialize};

use super::supervise::supervise;
use crate::support::{Attempt, Config, Error, Notice, NoticeSink};

const INITIAL_SIZE: Winsize = Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };

#[derive(Serialize, Deserialize)]
enum Report {
    /// The run with this id has begun.
    Started(String),
    Failed(String),
}

/// Starts a run in the background, and returns its id. `sink` is called in the supervisor's
/// process, whose standard streams are the detached terminal. The caller must have one thread.
pub fn detach(config: &Config, sink: NoticeSink) -> Result<String, Error> {
    let (reader, writer) = io::pipe().attempt("make a pipe")?;
    let serve = || match serve_terminal(config, sink, &writer) {
        Ok(()) => 0,
        Err(error) => {
            Report::Failed(error.to_string()).send(&writer);
            1
        }
    };
    reins_sys::process::fork(serve).attempt("start the terminal server")?;
    drop(writer);
    Report::receive(reader)
}

fn serve_terminal(config: &Config, sink: NoticeSink, to_user: &PipeWriter) -> Result<(), Error> {
    let (leader, follower) = leave_session_for_pty().attempt("open a terminal")?;
    let (reader, writer) = io::pipe().attempt("make a pipe")?;
    let mut leader = Some(leader);
    let mut writer = Some(writer);
    let supervisor = || {
        // The pty must hang up if the terminal server dies.
        drop(leader.take());
        writer.take().map_or(1, |writer| run_supervisor(config, sink, &follower, writer))
    };
    reins_sys::process::fork(supervisor).attempt("start the supervisor")?;
    drop(follower);
    drop(writer);

    let id = Report::receive(reader)?;
    let runs = Runs::new(Places::find()?.state);
    let run = runs.find(&id)?;
    let listener = reins_control::socket::listen(&run.terminal_socket())
        .attempt("open the terminal's socket")?;
    Report::Started(id).send(to_user);
    let leader = leader.ok_or(io::ErrorKind::NotFound).attempt("keep the terminal")?;
    detached::hold(&run, File::from(leader), &listener).attempt("serve the terminal")
}

/// Returns the leader and the follower of a new pty.
fn leave_session_for_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    setsid()?;
    use_as_standard_streams(File::options().read(true).write(true).open("/dev/null")?)?;
    let leader = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    unlockpt(&leader)?;
    tcsetwinsize(&leader, INITIAL_SIZE)?;
    let follower = reins_sys::file::open_pty_peer(leader.as_fd(), OFlags::RDWR.bits() as i32)?;
    Ok((leader, follower))
}

fn run_supervisor(config: &Config, sink: NoticeSink, pty: &OwnedFd, reports: PipeWriter) -> i32 {
    let reports = Arc::new(reports);
    let sink: NoticeSink = {
        let reports = reports.clone();
        Arc::new(move |notice| match notice {
            Notice::Started(id) => Report::Started(id).send(&reports),
            other => sink(other),
        })
    };
    let outcome =
        take_terminal(pty).attempt("take the terminal").and_then(|()| supervise(config, sink));
    match outcome {
        Ok(status) => status.into(),
        Err(error) => {
            Report::Failed(error.to_string()).send(&reports);
            1
        }
    }
}

fn take_terminal(pty: &OwnedFd) -> rustix::io::Result<()> {
    setsid()?;
    ioctl_tiocsctty(pty)?;
    use_as_standard_streams(pty)
}

fn use_as_standard_streams(file: impl AsFd) -> rustix::io::Result<()> {
    stdio::dup2_stdin(&file)?;
    stdio::dup2_stdout(&file)?;
    stdio::dup2_stderr(&file)
}

impl Report {
    fn send(&self, mut pipe: &PipeWriter) {
        writeln!(pipe, "{}", serde_json::json!(self)).log_error("report to the parent");
    }

    /// Returns the run's id.
    fn receive(pipe: PipeReader) -> Result<String, Error> {
        let mut line = String::new();
        BufReader::new(pipe.take(1 << 20)).read_line(&mut line).attempt("read a pipe")?;
        match serde_json::from_str(&line) {
            Ok(Self::Started(id)) => Ok(id),
            Ok(Self::Failed(message)) => Err(Error::Detached(message)),
            Err(_) => Err(Error::Detached("the detached run ended before it began".into())),
        }
    }
}
