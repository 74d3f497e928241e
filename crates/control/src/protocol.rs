//! What goes over the control socket: one line of JSON for a request, and one for each reply.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use reins_model::{Question, Response, Rule, Verdict};
use serde::{Deserialize, Serialize};

pub const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The open questions, now and whenever they change.
    Subscribe,
    Answer {
        id: String,
        decision: Response,
    },
    /// The reply comes once the run's changes wait. They go on when the connection closes.
    Pause,
    /// The reply is an [`AnswersReply`].
    Answers(AnswersRequest),
}

/// What another process wants of a run's lasting answers.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnswersRequest {
    /// Changes nothing.
    List,
    /// Allows what these rules cover, until the run ends.
    Allow(Vec<Rule>),
    /// Takes these back, and every yes that has no rule.
    Withdraw(Vec<(Verdict, Rule)>),
}

/// The answers that count after the request, oldest first.
pub type AnswersReply = Result<Vec<(Verdict, Rule)>, String>;

pub type Reply = Result<Vec<Question>, String>;

pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}
