//! Bodies pass in bounded memory: a short one is judged whole, and a long one piece by piece.

use std::io;
use std::sync::Arc;

use http_body_util::channel::Channel;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Bytes, Frame, Incoming};
use hyper::http::request::Parts;

use super::input::{is_git_push, pushed_refs};
use crate::Inspection;
use crate::connection::Connection;
use crate::credentials::Scrubber;

const LONGEST_WHOLE: usize = 1 << 20;
/// Each piece is judged with the end of the last, so that no secret hides in the cut.
const OVERLAP: usize = 1024;

pub type Body = BoxBody<Bytes, io::Error>;

pub fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed()
}

/// The start of a request's body, and the rest if there is any.
pub struct Opening {
    pub bytes: Bytes,
    rest: Option<Incoming>,
}

impl Opening {
    /// A body of unknown length may be a stream that waits for the response, so it is not waited for.
    pub async fn read(head: &Parts, mut incoming: Incoming) -> io::Result<Self> {
        if incoming.size_hint().exact().is_some_and(|length| length <= LONGEST_WHOLE as u64) {
            return Ok(Self {
                bytes: incoming.collect().await.map_err(io::Error::other)?.to_bytes(),
                rest: None,
            });
        }
        let mut bytes = Vec::new();
        while is_git_push(head) && pushed_refs(&bytes).is_none() && bytes.len() < LONGEST_WHOLE {
            let Some(frame) = incoming.frame().await else { break };
            bytes.extend(frame.map_err(io::Error::other)?.into_data().unwrap_or_default());
        }
        Ok(Self { bytes: bytes.into(), rest: Some(incoming) })
    }

    pub fn whole(&self) -> Option<&[u8]> {
        self.rest.is_none().then_some(&self.bytes)
    }

    /// `judge` is the connection and the request that later pieces are judged as part of.
    pub fn into_body(self, judge: Option<(Arc<Connection>, String)>) -> Body {
        let Self { bytes, rest: Some(mut rest) } = self else { return whole(self.bytes) };
        let (mut sender, body) = Channel::new(1);
        tokio::spawn(async move {
            let mut tail = bytes[bytes.len().saturating_sub(OVERLAP)..].to_vec();
            let mut next = Some(Ok(Frame::data(bytes)));
            while let Some(frame) = next {
                match frame {
                    Ok(frame) if frame.data_ref().is_some_and(Bytes::is_empty) => {}
                    Ok(frame) => match sender.send(frame).await {
                        Ok(()) => {}
                        Err(_) => return,
                    },
                    Err(error) => return sender.abort(error),
                }
                next = rest.frame().await.map(|frame| frame.map_err(io::Error::other));
                if let (Some(Ok(frame)), Some((connection, target))) = (&next, &judge) {
                    let piece = frame
                        .data_ref()
                        .map_or_else(|| format!("{:?}", frame.trailers_ref()).into(), Bytes::clone);
                    tail.extend_from_slice(&piece);
                    // The strict check is many times quicker than the lenient one.
                    let content = String::from_utf8(tail.clone())
                        .unwrap_or_else(|_| String::from_utf8_lossy(&tail).into_owned());
                    tail.drain(..tail.len().saturating_sub(OVERLAP));
                    let inspection = Inspection {
                        target: target.clone(),
                        content,
                        is_continuation: true,
                        ..Inspection::default()
                    };
                    next = connection
                        .inspect(inspection)
                        .await
                        .map_or_else(|refusal| Some(Err(refusal)), |()| next);
                }
            }
        });
        body.boxed()
    }
}

/// A response's body, without any real credential that the server echoes.
pub fn scrubbed(mut incoming: Incoming, mut scrubber: Scrubber) -> Body {
    if scrubber.is_idle() || incoming.is_end_stream() {
        return incoming.map_err(io::Error::other).boxed();
    }
    let (mut sender, body) = Channel::new(1);
    tokio::spawn(async move {
        let mut trailers = None;
        while let Some(frame) = incoming.frame().await {
            match frame.map(Frame::into_data) {
                Ok(Ok(piece)) => sender.send_data(scrubber.scrub(&piece).into()).await.ok()?,
                Ok(Err(frame)) => trailers = frame.into_trailers().ok(),
                Err(error) => {
                    sender.abort(io::Error::other(error));
                    return None;
                }
            }
        }
        sender.send_data(scrubber.rest().into()).await.ok()?;
        scrubber.scrub_headers(trailers.as_mut()?);
        sender.send_trailers(trailers?).await.ok()
    });
    body.boxed()
}
