//! How other processes reach a live run: to list and answer its questions, to wait, or to stop it.
//!
//! Over the run's control socket, one line of JSON goes each way.
//! The policy keeps every run away from any such socket.

use std::fs::{DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use reins_audit::{Run, RunState, Store};
use reins_store::RunDir;
use reins_sys::LogError;
use rustix::net::Shutdown;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

pub use crate::compat::{answer, close, serve};
use crate::{Question, QuestionQueue, Response};

const SOCKET_TIMEOUT: Duration = Duration::from_secs(2);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const KILLED_STATUS: u8 = 137;
const MAX_REQUEST_BYTES: u64 = 1 << 16;
/// Each open review and dashboard holds a shared lock on this file.
const REVIEWERS_FILE: &str = "reviewers";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Questions,
    Answer { id: String, decision: Response },
}

type Reply = Result<Vec<Question>, String>;

/// Serves a run's questions until it is dropped.
pub struct Server {
    listener: Arc<UnixListener>,
    path: PathBuf,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Binds the run's socket and serves it from a new thread.
    pub fn start(run: &Run, queue: Arc<QuestionQueue>) -> io::Result<Self> {
        let path = RunDir::from(run.clone()).control_socket();
        let listener = Arc::new(with_address(&path, UnixListener::bind)?);
        let accepting = listener.clone();
        let thread = std::thread::Builder::new()
            .name("control".into())
            .spawn(move || accept_until_shutdown(&accepting, &queue))?;
        Ok(Self { listener, path, thread: Some(thread) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).log_error("remove the control socket");
        let is_shut_down = rustix::net::shutdown(&*self.listener, Shutdown::Both).is_ok();
        if is_shut_down
            && let Some(thread) = self.thread.take()
            && thread.join().is_err()
        {
            log::warn!("the control socket's thread panicked");
        }
    }
}

fn accept_until_shutdown(listener: &UnixListener, queue: &QuestionQueue) {
    for connection in listener.incoming() {
        // `accept` gives EINVAL on a socket that was shut down.
        if connection.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidInput) {
            return;
        }
        connection.and_then(|stream| handle(&stream, queue)).log_error("serve a control request");
    }
}

fn handle(mut stream: &UnixStream, queue: &QuestionQueue) -> io::Result<()> {
    stream.set_read_timeout(Some(SOCKET_TIMEOUT))?;
    stream.set_write_timeout(Some(SOCKET_TIMEOUT))?;
    let peer = rustix::net::sockopt::socket_peercred(stream)?;
    let mut line = String::new();
    BufReader::new(stream.take(MAX_REQUEST_BYTES)).read_line(&mut line)?;
    let reply: Reply = match serde_json::from_str(&line) {
        _ if peer.uid != rustix::process::geteuid() => {
            Err("only the user who started a run can answer for it".into())
        }
        Ok(Request::Questions) => Ok(queue.open_questions()),
        Ok(Request::Answer { id, decision: response }) => {
            let place = format!("{} (pid {})", response.decision.from, peer.pid.as_raw_nonzero());
            queue.respond(&id, &response.given_at(&place)).map(|()| Vec::new())
        }
        Err(error) => Err(format!("the request is too long or not understood: {error}")),
    };
    stream.write_all(&serde_json::to_vec(&reply)?)
}

/// The open questions of these runs. One that has ended or is suspended has none.
pub fn questions(runs: &[Run]) -> Vec<Question> {
    let replies = runs.iter().map(questions_of);
    replies.filter_map(|reply| reply.log_error("list a run's questions")).flatten().collect()
}

/// Fails for a run that has ended or is suspended.
pub(crate) fn questions_of(run: &Run) -> io::Result<Vec<Question>> {
    send(run, &Request::Questions)
}

/// Answers a question of any live run.
pub fn respond(store: &Store, id: &str, response: Response) -> io::Result<()> {
    let not_open = || io::Error::other(format!("question {id} is not open; see `reins pending`"));
    let (prefix, _) = id.split_once('-').ok_or_else(not_open)?;
    let run = store.find(prefix).ok().filter(Run::is_live).ok_or_else(not_open)?;
    send(&run, &Request::Answer { id: id.to_owned(), decision: response })?;
    Ok(())
}

/// Waits for a run to end, and returns the status that `reins exec` gave for it.
pub fn wait(run: &Run) -> u8 {
    wait_for_end(run, Duration::MAX);
    match run.state() {
        RunState::Finished(status) => status as u8,
        RunState::Live | RunState::Killed => KILLED_STATUS,
    }
}

/// Asks a run to end, and kills it if it has not done so after a few seconds.
pub fn stop(run: &Run) -> io::Result<()> {
    let supervisor = Pid::from_raw(run.info.pid as i32).ok_or(io::ErrorKind::InvalidData)?;
    for signal in [Signal::TERM, Signal::KILL] {
        // While the run is live, that pid is still its supervisor's.
        if run.is_live() {
            kill_process(supervisor, signal)?;
            wait_for_end(run, STOP_TIMEOUT);
        }
    }
    if run.is_live() {
        return Err(io::Error::other(format!("run {} will not end", run.info.id)));
    }
    Ok(())
}

fn wait_for_end(run: &Run, timeout: Duration) {
    let started = Instant::now();
    while run.is_live() && started.elapsed() < timeout {
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn send(run: &Run, request: &Request) -> io::Result<Vec<Question>> {
    let id = &run.info.id;
    if is_suspended(run) {
        return Err(io::Error::other(format!("run {id} is suspended; resume it with `fg`")));
    }
    let reply = exchange(run, request)
        .map_err(|error| io::Error::other(format!("run {id} did not reply: {error}")))?;
    reply.map_err(io::Error::other)
}

fn exchange(run: &Run, request: &Request) -> io::Result<Reply> {
    let socket = RunDir::from(run.clone()).control_socket();
    let mut stream = with_address(&socket, UnixStream::connect)?;
    stream.set_read_timeout(Some(SOCKET_TIMEOUT))?;
    let mut line = serde_json::to_vec(request)?;
    line.push(b'\n');
    stream.write_all(&line)?;
    Ok(serde_json::from_reader(BufReader::new(stream))?)
}

/// Whether the run's supervisor is stopped, as after Ctrl-Z. It would accept but never reply.
pub fn is_suspended(run: &Run) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", run.info.pid));
    status.is_ok_and(|status| status.lines().any(|line| line.starts_with("State:\tT")))
}

/// Binds the socket on which a run takes `reins shell`.
#[doc(hidden)]
pub fn listen_for_shells(run: &RunDir) -> io::Result<UnixListener> {
    let socket = run.shell_socket();
    DirBuilder::new().mode(0o700).create(socket.parent().unwrap_or(&socket))?;
    with_address(&socket, UnixListener::bind)
}

/// Connects to that socket.
#[doc(hidden)]
pub fn connect_shell(run: &RunDir) -> io::Result<UnixStream> {
    with_address(&run.shell_socket(), UnixStream::connect)
}

/// Calls `act` with a short path to `socket`. `sun_path` holds only 108 bytes.
pub(crate) fn with_address<T>(
    socket: &Path,
    act: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let folder = File::open(socket.parent().unwrap_or(socket))?;
    act(reins_sys::file::fd_path(&folder).join(socket.file_name().unwrap_or_default()))
}

/// Tells runs that someone is there to ask, for as long as the file is open.
pub fn attend(store: &Store) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(&store.root)?;
    let file = File::options().append(true).create(true).open(store.root.join(REVIEWERS_FILE))?;
    file.lock_shared()?;
    Ok(file)
}

/// Whether a review or a dashboard is open.
pub fn is_attended(store: &Store) -> bool {
    let path = store.root.join(REVIEWERS_FILE);
    let is_locked = || File::open(&path).is_ok_and(|file| file.try_lock().is_err());
    if !is_locked() {
        return false;
    }
    // Another run's probe holds the lock for an instant, and would pass for a reviewer.
    std::thread::sleep(Duration::from_millis(2));
    is_locked()
}

/// Tells runs that a dashboard has this port, for as long as the file is open.
pub fn claim_port(store: &Store, port: u16) -> io::Result<File> {
    let file = File::create(port_file(store, port))?;
    file.lock()?;
    Ok(file)
}

/// Whether a dashboard has this port.
pub fn is_dashboard_port(store: &Store, port: u16) -> bool {
    File::open(port_file(store, port)).is_ok_and(|file| file.try_lock_shared().is_err())
}

fn port_file(store: &Store, port: u16) -> PathBuf {
    store.root.join(format!("dashboard-{port}"))
}
