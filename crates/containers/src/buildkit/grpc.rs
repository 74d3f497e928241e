//! Passes gRPC calls from one connection to another, through a filter.

use std::convert::Infallible;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Channel, Empty, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http2::SendRequest;
use hyper::header::HeaderValue;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use tokio::io::AsyncReadExt;

use crate::failure::{Failure, Result};

/// A flag for compression, and the length.
const PREFIX_BYTES: usize = 5;
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const PERMISSION_DENIED: u16 = 7;

type Body = UnsyncBoxBody<Bytes, io::Error>;

/// Turns each message of a reply into those that are passed on. It may wait for a person.
pub type ReplyFilter = Box<dyn FnMut(Vec<u8>) -> Result<Vec<Vec<u8>>> + Send>;

/// What is done with one call.
pub enum Treatment {
    /// Both directions are streamed as they are.
    Pass,
    /// Its one message is put to [`Filter::request`].
    ReadRequest,
    FilterReplies(ReplyFilter),
}

/// What becomes of a call's one message.
pub enum Outcome {
    Send(Vec<u8>),
    /// The caller gets this, and the call goes no further.
    Reply(Vec<u8>),
}

/// Both methods may wait for a person.
pub trait Filter: Send + Sync + 'static {
    fn call(&self, method: &str, headers: &HeaderMap) -> Result<Treatment>;
    fn request(&self, method: &str, message: Vec<u8>) -> Result<Outcome>;
}

/// Serves `caller` until it closes. Each socket comes with the bytes that were read ahead from it.
pub fn proxy(
    caller: (Vec<u8>, UnixStream),
    server: (Vec<u8>, UnixStream),
    filter: impl Filter,
) -> io::Result<()> {
    let filter = Arc::new(filter);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let handshake =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), rewound(server)?);
        let (sender, to_server) = handshake.await.map_err(io::Error::other)?;
        let service = hyper::service::service_fn(move |request| {
            let call = pass_call(request, sender.clone(), filter.clone());
            async { Ok::<_, Infallible>(call.await.unwrap_or_else(refusal)) }
        });
        let builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        tokio::select! {
            ended = builder.serve_connection(rewound(caller)?, service) => ended,
            ended = to_server => ended,
        }
        .map_err(io::Error::other)
    });
    // A question may still be open.
    runtime.shutdown_background();
    outcome
}

fn rewound(
    (read_ahead, socket): (Vec<u8>, UnixStream),
) -> io::Result<impl hyper::rt::Read + hyper::rt::Write + Unpin + Send> {
    socket.set_nonblocking(true)?;
    let (reader, writer) = tokio::net::UnixStream::from_std(socket)?.into_split();
    Ok(TokioIo::new(tokio::io::join(io::Cursor::new(read_ahead).chain(reader), writer)))
}

async fn pass_call(
    request: Request<Incoming>,
    mut sender: SendRequest<Body>,
    filter: Arc<impl Filter>,
) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let treatment = {
        let (filter, head) = (filter.clone(), head.clone());
        blocking(move || filter.call(head.uri.path(), &head.headers)).await?
    };
    let body = if matches!(treatment, Treatment::ReadRequest) {
        let method = head.uri.path().to_owned();
        let message = only_message(body).await?;
        match blocking(move || filter.request(&method, message)).await? {
            Outcome::Send(message) => whole(&message),
            Outcome::Reply(message) => return Ok(reply(&message)),
        }
    } else {
        streamed(body)
    };
    let request = Request::from_parts(with_authority(head)?, body);
    let response = sender.send_request(request).await.map_err(io::Error::other)?;
    Ok(match treatment {
        Treatment::FilterReplies(filter) => response.map(|body| filtered(body, filter)),
        _ => response.map(streamed),
    })
}

/// BuildKit's callers may name no host, which HTTP/2 requires.
fn with_authority(mut head: Parts) -> Result<Parts> {
    head.uri = format!("http://localhost{}", head.uri.path()).parse().map_err(Failure::invalid)?;
    Ok(head)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::other)?
}

async fn only_message(body: Incoming) -> Result<Vec<u8>> {
    let collected = http_body_util::Limited::new(body, MAX_MESSAGE_BYTES).collect().await;
    let mut bytes = collected.map_err(Failure::invalid)?.to_bytes().to_vec();
    take_message(&mut bytes)?.ok_or_else(|| Failure::invalid("a call to BuildKit is cut short"))
}

/// Takes the first message out of `bytes`, if all of it is there.
fn take_message(bytes: &mut Vec<u8>) -> Result<Option<Vec<u8>>> {
    let Some(&[is_compressed, length @ ..]) = bytes.first_chunk::<PREFIX_BYTES>() else {
        return Ok(None);
    };
    let length = u32::from_be_bytes(length) as usize;
    if is_compressed != 0 || length > MAX_MESSAGE_BYTES {
        return Err(Failure::invalid("a message to BuildKit is compressed, or has over 16 MiB"));
    }
    if bytes.len() < PREFIX_BYTES + length {
        return Ok(None);
    }
    Ok(Some(bytes.drain(..PREFIX_BYTES + length).skip(PREFIX_BYTES).collect()))
}

fn framed(message: &[u8]) -> Bytes {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}

fn whole(message: &[u8]) -> Body {
    Full::new(framed(message)).map_err(|never| match never {}).boxed_unsync()
}

fn streamed(body: Incoming) -> Body {
    body.map_err(io::Error::other).boxed_unsync()
}

fn filtered(body: Incoming, filter: ReplyFilter) -> Body {
    let (mut sender, filtered) = Channel::new(1);
    tokio::spawn(async move {
        let trailers = pass_replies(body, filter, &mut sender).await;
        // If this fails, the caller has gone.
        sender
            .send_trailers(trailers.unwrap_or_else(|failure| refusal_status(&failure)))
            .await
            .ok();
    });
    filtered.boxed_unsync()
}

/// Returns the trailers.
async fn pass_replies(
    mut body: Incoming,
    mut filter: ReplyFilter,
    sender: &mut http_body_util::channel::Sender<Bytes, io::Error>,
) -> Result<HeaderMap> {
    let mut pending = Vec::new();
    while let Some(frame) = body.frame().await {
        match frame.map_err(io::Error::other)?.into_data() {
            Ok(data) => pending.extend_from_slice(&data),
            Err(frame) => return Ok(frame.into_trailers().unwrap_or_default()),
        }
        while let Some(message) = take_message(&mut pending)? {
            let passed;
            (passed, filter) = blocking(move || Ok((filter(message)?, filter))).await?;
            for message in passed {
                sender.send_data(framed(&message)).await.map_err(io::Error::other)?;
            }
        }
    }
    Ok(HeaderMap::new())
}

fn status(code: u16) -> HeaderMap {
    HeaderMap::from_iter([(hyper::header::HeaderName::from_static("grpc-status"), code.into())])
}

fn refusal_status(failure: &Failure) -> HeaderMap {
    let mut headers = status(PERMISSION_DENIED);
    let message = utf8_percent_encode(&format!("reins: {failure}"), CONTROLS).to_string();
    if let Ok(message) = HeaderValue::from_str(&message) {
        headers.insert("grpc-message", message);
    }
    headers
}

fn response(body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert("content-type", HeaderValue::from_static("application/grpc"));
    response
}

fn reply(message: &[u8]) -> Response<Body> {
    response(whole(message).with_trailers(async { Some(Ok(status(0))) }).boxed_unsync())
}

fn refusal(failure: Failure) -> Response<Body> {
    let mut response = response(Empty::new().map_err(|never| match never {}).boxed_unsync());
    response.headers_mut().extend(refusal_status(&failure));
    response
}
