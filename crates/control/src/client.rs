//! Reaches a live run from another process.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use reins_model::{Question, Response, Rule, Verdict};
use reins_store::{RunDir, Runs};
use reins_sys::LogError;
use serde::de::DeserializeOwned;

use crate::protocol::{self, AnswersReply, AnswersRequest, Reply, Request};
use crate::{is_suspended, socket};

/// The change that is under way may be saving a large file.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(30);

/// The open questions of these runs. One that has ended or is suspended has none.
pub fn questions(runs: &[RunDir]) -> Vec<Question> {
    let mut subscriptions = Subscriptions::default();
    runs.iter().flat_map(|run| subscriptions.questions_of(run)).collect()
}

/// Answers a question of any live run.
pub fn respond(runs: &Runs, id: &str, response: Response) -> io::Result<()> {
    let not_open = || io::Error::other(format!("question {id} is not open; see `reins pending`"));
    let (prefix, _) = id.split_once('-').ok_or_else(not_open)?;
    let run = runs.live().into_iter().find(|run| run.id().starts_with(prefix));
    let request = Request::Answer { id: id.to_owned(), decision: response };
    Connection::open(&run.ok_or_else(not_open)?, &request, protocol::TIMEOUT)?;
    Ok(())
}

/// Lists or changes a live run's lasting answers. Returns those that count afterwards.
pub fn answers(run: &RunDir, request: AnswersRequest) -> io::Result<Vec<(Verdict, Rule)>> {
    let (_, reply): (_, AnswersReply) =
        exchange(run, &Request::Answers(request), protocol::TIMEOUT)?;
    reply.map_err(io::Error::other)
}

/// Sends a request, and waits for the first reply.
fn exchange<R: DeserializeOwned>(
    run: &RunDir,
    request: &Request,
    timeout: Duration,
) -> io::Result<(BufReader<UnixStream>, R)> {
    let id = run.id();
    if is_suspended(run) {
        return Err(io::Error::other(format!("run {id} is suspended; resume it with `fg`")));
    }
    let attempt = || -> io::Result<_> {
        let stream = socket::connect(&run.control_socket())?;
        stream.set_read_timeout(Some(timeout))?;
        protocol::send(&stream, request)?;
        let mut replies = BufReader::new(stream);
        let mut line = String::new();
        replies.read_line(&mut line)?;
        Ok((replies, serde_json::from_str(&line)?))
    };
    attempt().map_err(|error| io::Error::other(format!("run {id} did not reply: {error}")))
}

/// While this lives, a run's changes wait.
pub struct Pause {
    _connection: Option<Connection>,
}

/// Keeps a run from changing files, for an undo or an apply.
pub fn pause(run: &RunDir) -> io::Result<Pause> {
    match Connection::open(run, &Request::Pause, PAUSE_TIMEOUT) {
        Ok(connection) => Ok(Pause { _connection: Some(connection) }),
        // Its supervisor makes every change, and has gone or is stopped.
        Err(_) if !run.is_live() || is_suspended(run) || !run.control_socket().exists() => {
            Ok(Pause { _connection: None })
        }
        Err(error) => Err(error),
    }
}

/// Follows the questions of live runs, by run id.
#[derive(Default)]
pub struct Subscriptions(HashMap<String, Connection>);

impl Subscriptions {
    /// The last that the run has sent. Only the first call for a run waits for it.
    pub fn questions_of(&mut self, run: &RunDir) -> Vec<Question> {
        self.0.retain(|_, connection| connection.catch_up());
        if !self.0.contains_key(run.id()) {
            let opened = Connection::open(run, &Request::Subscribe, protocol::TIMEOUT);
            let Some(connection) = opened.log_error("list a run's questions") else {
                return Vec::new();
            };
            self.0.insert(run.id().to_owned(), connection);
        }
        self.0[run.id()].questions.clone()
    }
}

struct Connection {
    replies: BufReader<UnixStream>,
    /// The start of a reply that has not all arrived.
    line: Vec<u8>,
    /// From the last reply.
    questions: Vec<Question>,
}

impl Connection {
    fn open(run: &RunDir, request: &Request, timeout: Duration) -> io::Result<Self> {
        let (replies, reply): (_, Reply) = exchange(run, request, timeout)?;
        replies.get_ref().set_nonblocking(true)?;
        Ok(Self { replies, line: Vec::new(), questions: reply.map_err(io::Error::other)? })
    }

    fn receive(&mut self) -> io::Result<Reply> {
        self.replies.read_until(b'\n', &mut self.line)?;
        Ok(serde_json::from_slice(&std::mem::take(&mut self.line))?)
    }

    /// Takes the replies that have arrived. Returns whether the connection is still open.
    fn catch_up(&mut self) -> bool {
        loop {
            match self.receive() {
                Ok(reply) => self.questions = reply.unwrap_or_default(),
                Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
            }
        }
    }
}
