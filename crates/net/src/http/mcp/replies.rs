//! Reads an MCP server's responses as they pass.

use std::io;
use std::sync::Arc;

use http_body_util::BodyExt;
use http_body_util::channel::{Channel, Sender};
use hyper::body::{Bytes, Frame};
use hyper::{HeaderMap, Response, Uri, header};
use reins_jsonrpc::MAX_MESSAGE_BYTES;
use reins_mcp::{Event, Events};
use tokio::sync::mpsc;

use crate::http::body::Body;
use crate::mcp_state::{ReplyStream, ServerState};
use crate::network::Network;

const MAX_WAITING_REPLIES: usize = 16;

/// The JSON in a response: that of each event, or else the whole body.
pub enum Payloads {
    Events(Events),
    Whole(Vec<u8>),
}

impl Payloads {
    pub fn of(headers: &HeaderMap) -> Self {
        if is_event_stream(headers) {
            Self::Events(Events::default())
        } else {
            Self::Whole(Vec::new())
        }
    }

    /// Calls `visit` with what `piece` may have completed.
    pub fn feed(&mut self, piece: &[u8], mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Events(events) => events.feed(piece).iter().for_each(|event| visit(&event.data)),
            Self::Whole(body) if body.len() > MAX_MESSAGE_BYTES => {}
            Self::Whole(body) => {
                body.extend(piece);
                if matches!(piece.trim_ascii_end().last(), Some(b'}' | b']')) {
                    visit(body);
                }
            }
        }
    }
}

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    let kind = headers.get(header::CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
    kind.is_some_and(|kind| kind.starts_with(b"text/event-stream"))
}

/// The same response, from which the catalog learns before the client does.
pub fn observed(response: Response<Body>, state: Arc<ServerState>) -> Response<Body> {
    let mut payloads = Payloads::of(response.headers());
    let observe = move |frame: Frame<Bytes>| {
        if let Some(piece) = frame.data_ref() {
            payloads.feed(piece, |json| state.catalog.learn_from(json));
        }
        frame
    };
    response.map(|body| body.map_frame(observe).boxed())
}

/// A stream of events that a client has opened. If it names where to post, refusals go into it.
pub struct OpenedStream {
    pub network: Arc<Network>,
    pub state: Arc<ServerState>,
    /// `HOST:PORT`.
    pub host: String,
    pub url: Uri,
}

impl OpenedStream {
    pub fn relay(self, response: Response<Body>) -> Response<Body> {
        let (mut head, events) = response.into_parts();
        head.headers.remove(header::CONTENT_LENGTH);
        let (mut sender, body) = Channel::new(1);
        // The client holds this until it leaves, which a silent stream would not otherwise notice.
        let (listening, has_left) = tokio::sync::oneshot::channel::<()>();
        let body = body.map_frame(move |frame| {
            let _held = &listening;
            frame
        });
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = self.copy(events, &mut sender) => outcome,
                _ = has_left => Ok(()),
            };
            if let Err(error) = outcome {
                sender.abort(error);
            }
        });
        Response::from_parts(head, body.boxed())
    }

    async fn copy(
        &self,
        mut body: Body,
        to_client: &mut Sender<Bytes, io::Error>,
    ) -> io::Result<()> {
        let mut events = Events::default();
        let (replies, mut own_replies) = mpsc::channel::<Vec<u8>>(MAX_WAITING_REPLIES);
        loop {
            let piece = tokio::select! {
                frame = body.frame() => {
                    let Some(frame) = frame else { return Ok(()) };
                    let Ok(piece) = frame?.into_data() else { continue };
                    events.feed(&piece).iter().for_each(|event| self.observe(event, &replies));
                    piece
                }
                Some(json) = own_replies.recv(), if events.is_between_events() => {
                    [b"event: message\ndata: ", json.as_slice(), b"\n\n"].concat().into()
                }
            };
            to_client.send_data(piece).await.map_err(io::Error::other)?;
        }
    }

    fn observe(&self, event: &Event, replies: &mpsc::Sender<Vec<u8>>) {
        if event.name != b"endpoint" {
            return self.state.catalog.learn_from(&event.data);
        }
        let endpoint = resolve(self.url.path(), String::from_utf8_lossy(&event.data).trim());
        let stream = ReplyStream { state: self.state.clone(), replies: replies.clone() };
        self.network.mcp.add_stream(format!("{}{endpoint}", self.host), stream);
    }
}

/// The path and query that a link on the page at `base` leads to.
fn resolve(base: &str, link: &str) -> String {
    let absolute = link.parse::<Uri>().ok().filter(|url| url.scheme().is_some());
    if let Some(rest) = absolute.as_ref().and_then(Uri::path_and_query) {
        rest.to_string()
    } else if link.starts_with('/') {
        link.to_owned()
    } else if link.starts_with('?') {
        format!("{base}{link}")
    } else {
        format!("{}/{link}", base.rsplit_once('/').map_or("", |(folder, _)| folder))
    }
}
