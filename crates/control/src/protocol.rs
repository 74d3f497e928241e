//! What goes over the control socket: one line of JSON for a request, and one for each reply.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use reins_model::{Question, Response};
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
}

pub type Reply = Result<Vec<Question>, String>;

pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}
