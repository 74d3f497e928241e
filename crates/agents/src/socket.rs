//! A run's agent socket. One line of JSON goes each way.
//!
//! It is an abstract Unix socket, so that it can be reached whatever the run's mounts are.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A longer prompt or label is cut before it is sent.
pub const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_REQUEST_BYTES: u64 = 256 << 10;
const TIMEOUT: Duration = Duration::from_secs(2);

/// What a program inside the run can ask of its supervisor. All of it is untrusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// A prompt with this text begins. The reply is as for [`Request::Messages`].
    Prompt(String),
    /// An editor sends a prompt, which the agent has not seen yet.
    EditorPrompt {
        /// What the person typed.
        text: String,
        /// Whether the reply is to be the messages for the model, where no hook will take them.
        takes_messages: bool,
    },
    /// Asks whether the agent may call a tool that its editor carries out.
    EditorTool {
        /// The editor's name for the server.
        server: String,
        /// The tool.
        tool: String,
        /// Its arguments.
        arguments: serde_json::Value,
    },
    /// The agent calls its session this.
    Session(String),
    /// The model has the agent fetch this URL, so its host is no housekeeping.
    Fetch(String),
    /// Takes the messages that wait for the model.
    Messages,
    /// Waits for a message. The reply is empty if another hook asks first.
    NextMessage,
    /// Makes a checkpoint with this label.
    Checkpoint(String),
    /// Runs `reins show` or `reins diff` outside the run. The reply is its output, then its errors.
    View {
        /// The subcommand and its arguments.
        arguments: Vec<String>,
        /// What relative paths start from.
        directory: OsString,
    },
    /// Asks how a view may show each of these files. The reply is `plain`, `masked` or `hidden`.
    Visibility(Vec<OsString>),
    /// Asks a person whether to undo.
    Undo {
        /// How far back.
        extent: UndoExtent,
        /// Only what is at or under these absolute paths, if there are any.
        paths: Vec<OsString>,
    },
}

/// What an undo takes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UndoExtent {
    /// All that the run has changed.
    Run,
    /// The latest prompt that changed something.
    Prompt,
    /// The latest command that changed something.
    Command,
    /// The latest undo.
    Undo,
    /// The prompt with this record, alone.
    Checkpoint(u64),
    /// What came after this record.
    After(u64),
}

/// Lines of text, or why the request failed.
pub type Reply = Result<Vec<String>, String>;

/// The socket's name, without the leading NUL.
pub fn name(run: &str) -> String {
    format!("reins-agent-{run}")
}

/// Binds a run's socket.
pub fn listen(run: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name(run))?)
}

/// Reads one request from a client, and sends it what `handle` returns.
pub fn serve(client: &UnixStream, handle: impl FnOnce(Request) -> Reply) -> io::Result<()> {
    client.set_read_timeout(Some(TIMEOUT))?;
    client.set_write_timeout(Some(TIMEOUT))?;
    let reply = match read_line(client, MAX_REQUEST_BYTES) {
        Ok(request) => handle(request),
        Err(error) => Err(format!("the request is too long or not understood: {error}")),
    };
    write_line(client, &reply)
}

/// Sends a request to a run, and returns the lines of its reply.
pub fn send(run: &str, request: &Request) -> io::Result<Vec<String>> {
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name(run))?)
        .map_err(|error| io::Error::other(format!("cannot reach run {run}: {error}")))?;
    // The others may wait for a person, or read a long history.
    if matches!(request, Request::Prompt(_) | Request::Messages) {
        stream.set_read_timeout(Some(TIMEOUT))?;
    }
    write_line(&stream, request)?;
    read_line::<Reply>(&stream, u64::MAX)?.map_err(io::Error::other)
}

/// The start of `text`, short enough to send.
pub fn bounded(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}

fn read_line<T: DeserializeOwned>(stream: &UnixStream, limit: u64) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(stream.take(limit)).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn write_line(mut stream: &UnixStream, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    stream.write_all(&line)
}
