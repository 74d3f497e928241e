//! Bodies pass in bounded memory: a short one is judged whole, and a long one piece by piece.

use std::future::ready;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use flate2::write::MultiGzDecoder;
use http_body_util::channel::{Channel, Sender};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Bytes, Frame, Incoming};
use hyper::http::request::Parts;
use hyper::{Response, header};

use super::text::{MAX_WHOLE, headers_as_text};
use super::{git, sigv4};
use crate::authorizer::{Message, refusal};
use crate::connection::Connection;
use crate::credentials::Scrubber;

/// An AWS signature covers the body's hash, so such a body must be held whole.
pub const MAX_SIGNED: usize = 64 << 20;
/// Each piece is judged with the end of the last, so that no secret hides in the cut.
const OVERLAP: usize = 1024;
/// Unzipping this much at a time gives at most about a megabyte.
const UNZIP_STEP: usize = 1024;

/// A body that pauses for this long is a stream.
const STREAM_SILENCE: Duration = Duration::from_secs(1);

pub type Body = BoxBody<Bytes, io::Error>;
type BodySender = Sender<Bytes, io::Error>;

pub fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed()
}

/// What must be seen of a body before any of it is sent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Nothing,
    /// All of it if it is JSON, for request rules.
    Json,
    /// All of it, as of a request for tokens.
    Whole,
    /// All of it, up to the limit of a message to an MCP server.
    Message,
}

fn may_be_json(start: &[u8]) -> bool {
    matches!(start.trim_ascii_start(), [] | [b'{' | b'[', ..])
}

/// The start of a request's body, and the rest if there is any.
pub struct BodyStart {
    pub bytes: Bytes,
    rest: Option<Body>,
}

/// Judges the later pieces of a request's body.
pub struct Inspector {
    pub connection: Arc<Connection>,
    pub target: String,
}

impl BodyStart {
    /// A body of unknown length may be a stream that waits for the response, so it is waited for
    /// only as far as `need` says.
    pub async fn read(head: &Parts, incoming: Incoming, need: Need) -> io::Result<Self> {
        let most = if need == Need::Message { reins_jsonrpc::MAX_MESSAGE_BYTES } else { MAX_WHOLE };
        let limit = if sigv4::needs_body(head) { MAX_SIGNED } else { most };
        if incoming.size_hint().exact().is_some_and(|length| length <= limit as u64) {
            let bytes = incoming.collect().await.map_err(io::Error::other)?.to_bytes();
            return Ok(Self { bytes, rest: None });
        }
        let mut rest = incoming.map_err(io::Error::other).boxed();
        let mut bytes = Vec::new();
        let is_wanted = |bytes: &[u8]| match need {
            _ if git::is_push(head) => git::ref_updates(head, bytes).is_none(),
            Need::Nothing => false,
            Need::Json => may_be_json(bytes),
            Need::Whole | Need::Message => true,
        };
        while bytes.len() <= most && is_wanted(&bytes) {
            let patience = if need == Need::Json && !git::is_push(head) {
                STREAM_SILENCE
            } else {
                Duration::MAX
            };
            let Ok(frame) = tokio::time::timeout(patience, rest.frame()).await else { break };
            match frame.transpose()?.map(Frame::into_data) {
                None => return Ok(Self { bytes: bytes.into(), rest: None }),
                Some(Ok(piece)) => bytes.extend(piece),
                Some(Err(trailers)) => {
                    rest = rest.with_trailers(ready(trailers.into_trailers().ok().map(Ok))).boxed();
                    break;
                }
            }
        }
        Ok(Self { bytes: bytes.into(), rest: Some(rest) })
    }

    /// Whether it may be JSON that request rules are not shown.
    pub fn hides_json(&self, head: &Parts) -> bool {
        let says = |name, word| {
            head.headers
                .get(name)
                .is_some_and(|value| String::from_utf8_lossy(value.as_bytes()).contains(word))
        };
        let is_compressed = head.headers.contains_key(header::CONTENT_ENCODING)
            && !says(header::CONTENT_ENCODING, "identity");
        is_compressed && says(header::CONTENT_TYPE, "json")
            || may_be_json(&self.bytes) && self.whole().is_none_or(|body| body.len() > MAX_WHOLE)
    }

    pub fn whole(&self) -> Option<&[u8]> {
        self.rest.is_none().then_some(&self.bytes)
    }

    pub fn into_body(self, inspector: Option<Inspector>) -> Body {
        let Self { bytes, rest: Some(rest) } = self else { return whole(self.bytes) };
        let (mut sender, body) = Channel::new(1);
        tokio::spawn(async move {
            if let Err(error) = send_inspected(bytes, rest, inspector, &mut sender).await {
                sender.abort(error);
            }
        });
        body.boxed()
    }
}

async fn send_inspected(
    start: Bytes,
    mut rest: Body,
    inspector: Option<Inspector>,
    sender: &mut BodySender,
) -> io::Result<()> {
    let mut overlap = start[start.len().saturating_sub(OVERLAP)..].to_vec();
    send_data(sender, start).await?;
    while let Some(frame) = rest.frame().await {
        let frame = frame?;
        if let Some(inspector) = &inspector {
            inspector.inspect(&frame, &mut overlap).await?;
        }
        match frame.into_data() {
            Ok(piece) => send_data(sender, piece).await?,
            Err(trailers) => sender.send(trailers).await.map_err(io::Error::other)?,
        }
    }
    Ok(())
}

async fn send_data(sender: &mut BodySender, piece: impl Into<Bytes>) -> io::Result<()> {
    let piece: Bytes = piece.into();
    if piece.is_empty() {
        return Ok(());
    }
    sender.send_data(piece).await.map_err(io::Error::other)
}

impl Inspector {
    async fn inspect(&self, frame: &Frame<Bytes>, overlap: &mut Vec<u8>) -> io::Result<()> {
        let mut bytes = std::mem::take(overlap);
        match (frame.data_ref(), frame.trailers_ref()) {
            (Some(piece), _) => bytes.extend_from_slice(piece),
            (_, Some(trailers)) => bytes.extend_from_slice(headers_as_text(trailers).as_bytes()),
            _ => {}
        }
        overlap.extend_from_slice(&bytes[bytes.len().saturating_sub(OVERLAP)..]);
        let content = encoding_rs::UTF_8.decode_without_bom_handling(&bytes).0.into_owned();
        let message = Message {
            target: self.target.clone(),
            content,
            is_continuation: true,
            ..Message::default()
        };
        self.connection.inspect(message).await.map_err(refusal)
    }
}

/// A response without any real credential that the server echoes.
pub fn scrubbed(response: Response<Incoming>, scrubber: Scrubber) -> io::Result<Response<Body>> {
    let (mut head, incoming) = response.into_parts();
    if !scrubber.is_idle() {
        scrubber.scrub_headers(&mut head.headers);
    }
    if scrubber.is_idle() || incoming.is_end_stream() {
        return Ok(Response::from_parts(head, incoming.map_err(io::Error::other).boxed()));
    }
    // reins asks for no compression, but S3 serves an object as it was stored.
    let unzipper =
        match head.headers.get(header::CONTENT_ENCODING).map(|encoding| encoding.as_bytes()) {
            None | Some(b"identity") => None,
            Some(b"gzip") => Some(MultiGzDecoder::new(Vec::new())),
            Some(_) => {
                return Err(io::Error::other(
                    "its response is compressed, and could hide a credential",
                ));
            }
        };
    let (mut sender, body) = Channel::new(1);
    tokio::spawn(async move {
        let filter = ResponseFilter { scrubber, unzipper, held: Vec::new() };
        if let Err(error) = filter.send(incoming, &mut sender).await {
            sender.abort(error);
        }
    });
    Ok(Response::from_parts(head, body.boxed()))
}

struct ResponseFilter {
    scrubber: Scrubber,
    /// A zipped body is passed on unchanged, and cut off if it holds a credential.
    unzipper: Option<MultiGzDecoder<Vec<u8>>>,
    /// Zipped bytes in which a credential may have begun.
    held: Vec<u8>,
}

impl ResponseFilter {
    async fn send(mut self, mut incoming: Incoming, sender: &mut BodySender) -> io::Result<()> {
        let mut trailers = None;
        while let Some(frame) = incoming.frame().await {
            match frame.map_err(io::Error::other)?.into_data() {
                Ok(piece) => send_data(sender, self.filter(&piece)?).await?,
                Err(frame) => trailers = frame.into_trailers().ok(),
            }
        }
        let rest = if self.unzipper.is_some() { self.held } else { self.scrubber.rest() };
        send_data(sender, rest).await?;
        if let Some(mut trailers) = trailers {
            self.scrubber.scrub_headers(&mut trailers);
            sender.send_trailers(trailers).await.map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// What can be passed on now.
    fn filter(&mut self, piece: &[u8]) -> io::Result<Vec<u8>> {
        let Some(unzipper) = &mut self.unzipper else { return Ok(self.scrubber.scrub(piece)) };
        let mut passed = Vec::new();
        for step in piece.chunks(UNZIP_STEP) {
            unzipper.write_all(step)?;
            unzipper.flush()?;
            if self.scrubber.finds(&std::mem::take(unzipper.get_mut()))
                || self.held.len() > MAX_WHOLE
            {
                return Err(io::Error::other("its compressed response holds a credential"));
            }
            self.held.extend_from_slice(step);
            if !self.scrubber.is_holding() {
                passed.append(&mut self.held);
            }
        }
        Ok(passed)
    }
}
