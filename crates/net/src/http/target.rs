//! Percent-encodes the characters in a request's target that clients send and servers take, but
//! hyper rejects, such as the quotes in `?query=up{job="a"}`.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf, ReadHalf};

use crate::stream::Stream;

const REJECTED: &[u8] = b"\"<>`";

pub fn escape_target(target: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::new();
    for &byte in target {
        if REJECTED.contains(&byte) {
            escaped.extend_from_slice(format!("%{byte:02X}").as_bytes());
        } else {
            escaped.push(byte);
        }
    }
    escaped
}

/// `bytes` with its first line escaped, if that is a request line which needs it.
fn escape_request_line(bytes: &[u8]) -> Option<Vec<u8>> {
    let (line, rest) = bytes.split_at(memchr::memchr(b'\n', bytes)?);
    let method = line.split(|&byte| byte == b' ').next()?;
    let is_request_line = method.iter().all(u8::is_ascii_uppercase)
        && matches!(line.trim_ascii_end().last_chunk(), Some(b" HTTP/1.1" | b" HTTP/1.0"));
    let needs_it = is_request_line && line.iter().any(|byte| REJECTED.contains(byte));
    needs_it.then(|| [&escape_target(line), rest].concat())
}

/// Whether the next bytes from the client start a request, so that no body is ever changed.
#[derive(Clone)]
pub struct BetweenRequests(Arc<AtomicBool>);

impl BetweenRequests {
    pub fn new() -> Self {
        Self(Arc::new(AtomicBool::new(true)))
    }

    pub fn set(&self) {
        self.0.store(true, SeqCst);
    }
}

pub struct TargetEscaper {
    client: ReadHalf<Stream>,
    between_requests: BetweenRequests,
    /// Escaped bytes that have yet to be read.
    pending: Vec<u8>,
}

impl TargetEscaper {
    pub fn around(client: Stream, between_requests: BetweenRequests) -> Stream {
        let (client, writer) = tokio::io::split(client);
        Box::new(tokio::io::join(Self { client, between_requests, pending: Vec::new() }, writer))
    }
}

impl AsyncRead for TargetEscaper {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.pending.is_empty() {
            if !self.between_requests.0.load(SeqCst) {
                return Pin::new(&mut self.client).poll_read(context, buffer);
            }
            // The caller's buffer may be too small for a whole line.
            let mut space = [0; 8192];
            let mut start = ReadBuf::new(&mut space);
            ready!(Pin::new(&mut self.client).poll_read(context, &mut start))?;
            self.between_requests.0.store(false, SeqCst);
            self.pending =
                escape_request_line(start.filled()).unwrap_or_else(|| start.filled().to_vec());
        }
        let count = self.pending.len().min(buffer.remaining());
        buffer.put_slice(self.pending.drain(..count).as_slice());
        Poll::Ready(Ok(()))
    }
}
