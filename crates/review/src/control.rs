//! Each live run's control socket, over which other terminals list and answer its questions.
//! One line of JSON goes each way. The policy keeps every run away from any such socket.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use reins_audit::{Run, Store};
use reins_policy::CONTROL_SOCKET;
use serde::{Deserialize, Serialize};

use crate::{Decision, Desk, Question};

const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_REQUEST: u64 = 1 << 16;
/// Held with a shared lock by each open review and dashboard.
const REVIEWERS: &str = "reviewers";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Questions,
    Answer { id: String, decision: Decision },
}

type Response = Result<Vec<Question>, String>;

/// A socket's path may have only 108 bytes, and the state folder's can be longer.
pub(crate) fn with_address<T>(
    folder: &std::path::Path,
    act: impl FnOnce(String) -> io::Result<T>,
) -> io::Result<T> {
    let folder = File::open(folder)?;
    act(format!("/proc/self/fd/{}/{CONTROL_SOCKET}", folder.as_raw_fd()))
}

/// Serves a run's questions from a new thread.
pub fn serve(run: &Run, desk: Arc<Desk>) -> io::Result<()> {
    let listener = with_address(&run.folder, UnixListener::bind)?;
    let accept =
        move || listener.incoming().flatten().for_each(|stream| _ = respond(&stream, &desk));
    std::thread::Builder::new().name("control".into()).spawn(accept).map(drop)
}

/// Removes the socket of a run that has ended.
pub fn close(run: &Run) {
    let _ = std::fs::remove_file(run.folder.join(CONTROL_SOCKET));
}

fn respond(mut stream: &UnixStream, desk: &Desk) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let peer = rustix::net::sockopt::socket_peercred(stream)?;
    let mut line = String::new();
    BufReader::new(stream.take(LONGEST_REQUEST)).read_line(&mut line)?;
    let response: Response = match serde_json::from_str(&line)? {
        _ if peer.uid != rustix::process::geteuid() => {
            Err("only the user who started a run can answer for it".into())
        }
        Request::Questions => Ok(desk.questions(false)),
        Request::Answer { id, decision } => {
            let from = format!("{} (pid {})", decision.from, peer.pid.as_raw_nonzero());
            desk.answer(&id, &Decision { from, ..decision }).map(|()| Vec::new())
        }
    };
    stream.write_all(&serde_json::to_vec(&response)?)
}

fn send(run: &Run, request: &Request) -> io::Result<Vec<Question>> {
    let mut stream = with_address(&run.folder, UnixStream::connect)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(&[serde_json::to_vec(request)?, b"\n".to_vec()].concat())?;
    serde_json::from_reader::<_, Response>(BufReader::new(stream))?.map_err(io::Error::other)
}

/// The open questions of these runs. One that has ended or is stopped has none.
pub fn questions(runs: &[Run]) -> Vec<Question> {
    runs.iter().flat_map(|run| send(run, &Request::Questions).unwrap_or_default()).collect()
}

/// Answers a question of any live run.
pub fn answer(store: &Store, id: &str, decision: Decision) -> io::Result<()> {
    let not_open = || io::Error::other(format!("question {id} is not open; see `reins pending`"));
    let (prefix, _) = id.split_once('-').ok_or_else(not_open)?;
    let run = store.find(prefix).ok().filter(Run::is_live).ok_or_else(not_open)?;
    send(&run, &Request::Answer { id: id.to_owned(), decision }).map(drop)
}

/// Tells runs that someone is there to ask, for as long as the file is open.
pub fn attend(store: &Store) -> io::Result<File> {
    std::os::unix::fs::DirBuilderExt::mode(std::fs::DirBuilder::new().recursive(true), 0o700)
        .create(&store.root)?;
    let file = File::options().append(true).create(true).open(store.root.join(REVIEWERS))?;
    file.lock_shared().map(|()| file)
}

/// Tells runs that a dashboard has this port, for as long as the file is open.
pub fn claim_port(store: &Store, port: u16) -> io::Result<File> {
    let file = File::create(store.root.join(format!("dashboard-{port}")))?;
    file.lock().map(|()| file)
}

/// Whether a dashboard has this port.
pub fn is_dashboard_port(store: &Store, port: u16) -> bool {
    File::open(store.root.join(format!("dashboard-{port}")))
        .is_ok_and(|file| file.try_lock_shared().is_err())
}

/// Whether a review or a dashboard is open.
pub fn is_attended(store: &Store) -> bool {
    // Another run's look holds the lock for an instant, and would pass for a reviewer.
    let is_held =
        || File::open(store.root.join(REVIEWERS)).is_ok_and(|file| file.try_lock().is_err());
    is_held() && {
        std::thread::sleep(Duration::from_millis(2));
        is_held()
    }
}
