//! Serves a run's control socket.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use reins_store::RunDir;
use reins_sys::LogError;
use rustix::io::Errno;
use rustix::net::{RecvFlags, Shutdown};

use crate::protocol::{self, AnswersReply, AnswersRequest, Reply, Request};
use crate::{QuestionQueue, socket};

const MAX_REQUEST_BYTES: u64 = 1 << 16;
/// A question can end by the clock alone, and a subscriber can leave, with nothing to signal it.
const RECHECK_INTERVAL: Duration = Duration::from_millis(200);

/// Calls its argument at a time when no change of the run's is under way, and lets none begin
/// until that returns.
pub type HoldChanges = Arc<dyn Fn(&dyn Fn()) + Send + Sync>;

/// Lists or changes the run's lasting answers.
pub type ServeAnswers = Arc<dyn Fn(AnswersRequest) -> AnswersReply + Send + Sync>;

/// Serves until it is dropped.
pub struct Server {
    listener: Arc<UnixListener>,
    path: PathBuf,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Binds the run's socket and serves it from a new thread.
    pub fn start(
        run: &RunDir,
        queue: Arc<QuestionQueue>,
        hold: HoldChanges,
        answers: ServeAnswers,
    ) -> io::Result<Self> {
        let path = run.control_socket();
        let listener = Arc::new(socket::listen(&path)?);
        let accepting = listener.clone();
        let thread = thread::Builder::new()
            .name("control".into())
            .spawn(move || accept_until_shutdown(&accepting, &Handler { queue, hold, answers }))?;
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

fn accept_until_shutdown(listener: &UnixListener, handler: &Handler) {
    for connection in listener.incoming() {
        // `accept` gives EINVAL on a socket that was shut down.
        if connection.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidInput) {
            return;
        }
        let handler = handler.clone();
        let serve = move || {
            connection.and_then(|stream| handler.serve(&stream)).log_error("serve a request")
        };
        thread::Builder::new().name("control".into()).spawn(serve).log_error("start a thread");
    }
}

#[derive(Clone)]
struct Handler {
    queue: Arc<QuestionQueue>,
    hold: HoldChanges,
    answers: ServeAnswers,
}

impl Handler {
    fn serve(&self, stream: &UnixStream) -> io::Result<()> {
        stream.set_read_timeout(Some(protocol::TIMEOUT))?;
        let peer = rustix::net::sockopt::socket_peercred(stream)?;
        let mut line = String::new();
        BufReader::new(stream.take(MAX_REQUEST_BYTES)).read_line(&mut line)?;
        stream.set_read_timeout(None)?;
        let reply: Reply = match serde_json::from_str(&line) {
            _ if peer.uid != rustix::process::geteuid() => {
                Err("only the user who started a run can answer for it".into())
            }
            Ok(Request::Subscribe) => return self.publish_questions(stream),
            Ok(Request::Answers(request)) => {
                return protocol::send(stream, &(self.answers)(request));
            }
            Ok(Request::Pause) => {
                (self.hold)(&|| {
                    await_close(stream).log_error("pause for an undo");
                });
                return Ok(());
            }
            Ok(Request::Answer { id, decision }) => {
                let place = format!("{} (pid {})", decision.from, peer.pid.as_raw_nonzero());
                self.queue.respond(&id, &decision.given_at(&place)).map(|()| Vec::new())
            }
            Err(error) => Err(format!("the request is too long or not understood: {error}")),
        };
        protocol::send(stream, &reply)
    }

    fn publish_questions(&self, stream: &UnixStream) -> io::Result<()> {
        let mut sent = None;
        while rustix::net::recv(stream, &mut [0], RecvFlags::DONTWAIT) == Err(Errno::AGAIN) {
            let open = Reply::Ok(self.queue.open_questions());
            if sent.as_ref() != Some(&open) {
                protocol::send(stream, &open)?;
                sent = Some(open);
            }
            self.queue.await_change(RECHECK_INTERVAL);
        }
        Ok(())
    }
}

fn await_close(mut stream: &UnixStream) -> io::Result<u64> {
    protocol::send(stream, &Reply::Ok(Vec::new()))?;
    io::copy(&mut stream, &mut io::sink())
}
