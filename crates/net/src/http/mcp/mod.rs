//! MCP over HTTP: posts that get their own replies, the older stream of events, and WebSockets.

mod recognise;
mod replies;
pub mod websocket;

use std::io;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::legacy::Client;
use reins_jsonrpc::{MAX_MESSAGE_BYTES, Message};
use reins_mcp::{Batch, Gate, LISTING_TIMEOUT, Listing};
use reins_sys::LogError;

pub use self::recognise::Target;
use self::replies::{OpenedStream, Payloads};
use super::body::{self, Body, BodyStart, Need};
use super::connector::Connector;
use crate::connection::Connection;
use crate::mcp_state::{ReplyStream, ServerState};

/// One request to an MCP server.
pub struct Exchange {
    connection: Arc<Connection>,
    state: Arc<ServerState>,
    stream: Option<ReplyStream>,
    pub gate: Arc<dyn Gate>,
    host: String,
    url: Uri,
    /// What it posts. An error is the JSON to answer with.
    posted: Option<Result<Batch, Vec<u8>>>,
}

impl Target<'_> {
    /// How much of the request's body must be read before any is sent.
    pub fn need(&self, head: &Parts) -> Option<Need> {
        if head.method != Method::POST {
            None
        } else if self.is_certain {
            Some(Need::Message)
        } else {
            self.is_at_listed_host().then_some(Need::Json)
        }
    }
}

impl Exchange {
    /// `None` if the request is not MCP's. Otherwise its body becomes the one that is judged.
    pub fn begin(
        connection: &Arc<Connection>,
        target: Target<'_>,
        head: &mut Parts,
        start: &mut BodyStart,
    ) -> Option<Self> {
        let is_post = head.method == Method::POST;
        let is_mcp = target.is_certain
            || target.opens_stream(head)
            || is_post && start.whole().is_some_and(recognise::is_about_tools);
        if !is_mcp {
            return None;
        }
        // A form or an empty post, as for a login, can hold no message.
        let may_hold_message = head.headers.contains_key(header::CONTENT_ENCODING)
            || start.whole().is_none_or(|body| body.contains(&b'{'));
        let posted = (is_post && may_hold_message).then(|| read_batch(head, start));
        head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        head.headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        let state = target.state();
        Some(Self {
            connection: connection.clone(),
            gate: target.servers.gate(&connection.origin, &state.server),
            state,
            stream: target.stream,
            host: target.host,
            url: head.uri.clone(),
            posted,
        })
    }

    /// Whether the gate sees all the text of its body.
    pub fn has_only_calls(&self) -> bool {
        matches!(&self.posted, Some(Ok(batch)) if batch.has_only_calls())
    }

    /// Decides its calls. Returns the response to give, if the request is not to be sent.
    /// `head` is as the server would get it.
    pub async fn decide(
        &self,
        head: &Parts,
        upstream: &Client<Connector, Body>,
    ) -> io::Result<Option<Response<Body>>> {
        let batch = match &self.posted {
            None => return Ok(None),
            Some(Ok(batch)) => batch,
            Some(Err(error)) => {
                return Ok(Some(json_response(StatusCode::BAD_REQUEST, error.clone())));
            }
        };
        let session = head.headers.get("mcp-session-id").map(HeaderValue::as_bytes);
        let session = session.or(head.uri.query().map(str::as_bytes)).unwrap_or_default();
        batch.cancelled_ids().for_each(|id| self.state.cancel(session, id));
        if !batch.has_method("tools/call") {
            return Ok(None);
        }
        let held = self.state.hold(session, batch.request_ids().cloned().collect());
        // On a stream, the reply to reins's own request would go to the client.
        if let Some(call) = batch.unlisted_call(&self.state.catalog)
            && self.stream.is_none()
        {
            let listed =
                tokio::time::timeout(LISTING_TIMEOUT, self.list_tools(call, head, upstream));
            listed.await.log_error("list an MCP server's tools in time");
        }
        let calls = batch.calls(&self.state.catalog);
        let gate = self.gate.clone();
        // `held` is dropped if the client drops the request.
        let weak = Arc::downgrade(&held);
        let is_wanted = move || weak.upgrade().is_some_and(|held| held.is_wanted());
        match self.connection.blocking(move |_| gate.permit(&calls, &is_wanted)).await? {
            Ok(()) => Ok(None),
            Err(refusal) => Ok(Some(self.reply(batch.refused(&refusal)).await)),
        }
    }

    async fn reply(&self, json: Option<Vec<u8>>) -> Response<Body> {
        match (json, &self.stream) {
            (Some(json), None) => return json_response(StatusCode::OK, json),
            (Some(json), Some(stream)) => {
                stream.replies.send(json).await.log_error("refuse a call on a stream");
            }
            (None, _) => {}
        }
        json_response(StatusCode::ACCEPTED, Vec::new())
    }

    /// Asks the server for its tools, in the session of `call`.
    async fn list_tools(&self, call: &Message, head: &Parts, upstream: &Client<Connector, Body>) {
        let mut page = Some(Listing::for_call(call));
        while let Some(listing) = page {
            let reply = self.fetch_page(&listing, head.clone(), upstream).await;
            page = reply.and_then(|reply| listing.next_page(&reply));
        }
    }

    async fn fetch_page(
        &self,
        listing: &Listing,
        mut head: Parts,
        upstream: &Client<Connector, Body>,
    ) -> Option<Message> {
        let json = listing.request.bytes().into_owned();
        set_length(&mut head, json.len());
        head.headers.remove("mcp-name");
        if let Some(method) = head.headers.get_mut("mcp-method") {
            *method = HeaderValue::from_static("tools/list");
        }
        let request = Request::from_parts(head, body::whole(json.into()));
        let mut response =
            upstream.request(request).await.log_error("list an MCP server's tools")?;
        let mut payloads = Payloads::of(response.headers());
        let mut reply = None;
        while reply.is_none() {
            let frame = response.frame().await?.ok()?;
            payloads.feed(frame.data_ref()?, |json| {
                self.state.catalog.learn_from(json);
                reply = reply.take().or_else(|| listing.reply_in(json));
            });
        }
        reply
    }

    /// The server's response, from which reins learns of its tools.
    pub fn observed(self, response: Response<Body>) -> Response<Body> {
        let is_stream = replies::is_event_stream(response.headers());
        let Self { connection, state, host, url, posted, .. } = self;
        match posted {
            None if is_stream => {
                OpenedStream { network: connection.network.clone(), state, host, url }
                    .relay(response)
            }
            Some(Ok(batch)) if is_stream || batch.has_method("tools/list") => {
                replies::observed(response, state)
            }
            _ => response,
        }
    }
}

fn read_batch(head: &mut Parts, start: &mut BodyStart) -> Result<Batch, Vec<u8>> {
    let Some(body) = start.whole() else {
        let text = format!("reins: a message is over the limit of {MAX_MESSAGE_BYTES} bytes");
        let code = reins_jsonrpc::code::INVALID_REQUEST;
        return Err(Message::error(&serde_json::Value::Null, code, &text).bytes().into_owned());
    };
    let batch = Batch::parse(body)?;
    let json = batch.bytes();
    if json != body.trim_ascii() {
        set_length(head, json.len());
        start.bytes = json.into();
    }
    Ok(batch)
}

fn set_length(head: &mut Parts, length: usize) {
    head.headers.remove(header::TRANSFER_ENCODING);
    head.headers.insert(header::CONTENT_LENGTH, length.into());
}

fn json_response(status: StatusCode, json: Vec<u8>) -> Response<Body> {
    let mut response = Response::new(body::whole(json.into()));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
