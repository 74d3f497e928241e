//! Stands between a client and a server that speak in lines.
//!
//! One thread reads the client, one judges and forwards, and one reads the server. A call that
//! waits for a person has a thread of its own.

mod open_requests;
mod replies;
mod requests;
mod session;
mod streams;

use std::io;
use std::sync::{Arc, Weak, mpsc};

use self::replies::Replies;
pub use self::replies::StrayOutput;
use self::requests::Requests;
use self::session::Session;
pub use self::streams::Streams;
use self::streams::{ClientInput, LineWriter};
use crate::Gate;

/// Past this many lines, the client has to wait.
const QUEUE_LENGTH: usize = 16;

/// A running relay. It ends by itself, once the server has closed its output.
pub struct Relay(Weak<Session>);

impl Relay {
    /// Starts its threads.
    pub fn start(
        streams: Streams,
        gate: Arc<dyn Gate>,
        stray_output: StrayOutput,
    ) -> io::Result<Self> {
        let Streams { from_client, to_client, from_server, to_server } = streams;
        let session = Arc::new(Session {
            to_client: LineWriter::new(to_client),
            catalog: Default::default(),
            open: Default::default(),
        });
        let relay = Self(Arc::downgrade(&session));
        let input = ClientInput { input: from_client, from_server: from_server.try_clone()? };
        let to_server = LineWriter::new(to_server);
        let requests = Arc::new(Requests { session: session.clone(), to_server, gate });
        let forwarder = requests.clone();
        let (queue, queued) = mpsc::sync_channel(QUEUE_LENGTH);
        spawn(move || forwarder.forward(queued))?;
        spawn(move || Replies { session: &session, stray_output }.read(from_server.into()))?;
        spawn(move || requests.read(input, queue))?;
        Ok(relay)
    }

    /// Whether the client has been sent all that it will get.
    pub fn has_ended(&self) -> bool {
        self.0.strong_count() == 0
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name("mcp".into()).spawn(work).map(drop)
}
