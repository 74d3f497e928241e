//! The socket over which `reins exec --report-to NAME` tells the library what happens.
//!
//! It is an abstract Unix socket that carries one JSON [`Report`] a line. The library listens, and
//! accepts only its own child, which connects before the command starts.

use std::io::{self, BufRead, BufReader, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Child;
use std::sync::mpsc::{self, Receiver};

use parking_lot::Mutex;
use reins_model::Question;
use reins_sys::LogError;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

/// How often to check that the child, which has not connected yet, is still there.
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// One line on the socket.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// The state folder, as bytes. The child's environment decides where it is.
    StateFolder(std::ffi::OsString),
    /// The run with this id has begun.
    Started(String),
    /// A caller waits for an answer.
    Question(Box<Question>),
    /// A line for the user.
    Message(String),
    /// The MCP servers that an editor gave, with a placeholder for each secret.
    MaskedServers(serde_json::Map<String, serde_json::Value>),
    /// The reply to a line of [`Secrets`] from an editor's relay, with placeholders in it.
    Masked(Secrets),
    /// Why the command was not started.
    Failed(StartFailure, String),
}

/// What an editor gives its agent during a run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Secrets {
    /// MCP servers by name, as an agent's settings would list them.
    pub servers: serde_json::Map<String, serde_json::Value>,
    /// A key for the agent's model hosts.
    pub api_key: Option<String>,
}

/// Why a command was not started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StartFailure {
    /// An option, a rule or a policy file is wrong.
    Configuration,
    /// This machine lacks something that the run needs.
    Unsupported,
    /// A step of the set-up failed.
    Setup,
}

/// The child's end.
pub struct Sender(Mutex<UnixStream>);

impl Sender {
    /// Connects to the library, and tells it the state folder.
    pub fn connect(name: &str, state_folder: PathBuf) -> io::Result<Self> {
        let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
        let sender = Self(Mutex::new(stream));
        sender.send(&Report::StateFolder(state_folder.into()));
        Ok(sender)
    }

    /// What the other end writes, which ends when that has gone.
    pub fn incoming(&self) -> io::Result<impl BufRead + use<>> {
        Ok(BufReader::new(self.0.lock().try_clone()?))
    }

    /// Sends a report. The run goes on if the library has gone.
    pub fn send(&self, report: &Report) {
        let line = format!("{}\n", serde_json::json!(report));
        self.0.lock().write_all(line.as_bytes()).log_error("report to the embedding program");
    }
}

/// The library's end.
pub struct Listener {
    /// What to pass with `--report-to`.
    pub name: String,
    socket: UnixListener,
}

impl Listener {
    /// Picks a name at random.
    pub fn bind() -> io::Result<Self> {
        let name = format!("reins-report-{}", reins_audit::random_hex::<12>()?);
        let socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        Ok(Self { name, socket })
    }

    /// Waits for `child` to connect. Returns `None` if it exits without doing so.
    pub fn accept(self, child: &mut Child) -> io::Result<Option<Receiver<Report>>> {
        self.accept_stream(child)?.map(receive_in_background).transpose()
    }

    /// The same, for a caller that reads the [`reports`] itself.
    pub fn accept_stream(self, child: &mut Child) -> io::Result<Option<UnixStream>> {
        let pid = Pid::from_child(child);
        loop {
            let has_exited = child.try_wait()?.is_some();
            let mut polled = [PollFd::new(&self.socket, PollFlags::IN)];
            if rustix::io::retry_on_intr(|| poll(&mut polled, Some(&POLL_INTERVAL)))? == 0 {
                if has_exited {
                    return Ok(None);
                }
                continue;
            }
            let (stream, _) = self.socket.accept()?;
            if rustix::net::sockopt::socket_peercred(&stream)?.pid == pid {
                return Ok(Some(stream));
            }
        }
    }
}

/// The reports that arrive on the library's end.
pub fn reports(stream: UnixStream) -> impl Iterator<Item = Report> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    // A newer reins may send kinds of report that this library does not know.
    lines.filter_map(|line| serde_json::from_str(&line).log_error("parse a report"))
}

/// A thread reads the reports, so that a program that takes no events never stalls its run.
fn receive_in_background(stream: UnixStream) -> io::Result<Receiver<Report>> {
    let (sender, received) = mpsc::channel();
    let receive = move || {
        for report in reports(stream) {
            sender.send(report).log_error("pass on a report");
        }
    };
    std::thread::Builder::new().name("reins-reports".into()).spawn(receive)?;
    Ok(received)
}
