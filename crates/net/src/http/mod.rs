//! HTTP/1.1 and HTTP/2, request by request.

mod body;
mod connector;
mod git;
mod input;
mod kubernetes;
mod login;
mod mcp;
mod sigv4;
mod target;
mod text;

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::upgrade::OnUpgrade;
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Version};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use reins_mcp::Gate;
use reins_model::{RequestLine, Verdict};

use self::body::{Body, BodyStart, Inspector, Need};
use self::connector::{Connector, Speaks};
pub use self::input::rule_on;
use self::mcp::{Exchange, Target};
pub use self::target::escape_target;
use self::target::{BetweenRequests, TargetEscaper};
use self::text::headers_as_text;
use crate::authorizer::{Message, Ruling, refusal};
use crate::connection::Connection;
use crate::credentials::{self, Credential, Scrubber};
use crate::destination::Destination;
use crate::dial::{Traffic, Via};
use crate::login::{Clearance, Login, Presented};
use crate::rego::Rules;
use crate::stream::{Stream, tunnel};

/// hyper's own limit is 100, which real servers exceed.
const MAX_HEADERS: usize = 1000;
const HTTPS_PORT: u16 = 443;
/// How long a request for tokens may take, since nothing else ends it once its client has gone.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

struct Session {
    connection: Arc<Connection>,
    scheme: Scheme,
    /// For the client's HTTP/1.1 requests, since one may ask to upgrade the connection.
    http1: Client<Connector, Body>,
    http2: Client<Connector, Body>,
}

pub async fn serve(connection: Arc<Connection>, client: Stream, scheme: Scheme) -> io::Result<()> {
    let upstream = |speaks| {
        Client::builder(TokioExecutor::new())
            .http1_preserve_header_case(true)
            .http1_title_case_headers(true)
            .http1_max_headers(MAX_HEADERS)
            .http2_only(speaks == Speaks::Http2 && scheme == Scheme::Http)
            .build(Connector { connection: connection.clone(), speaks })
    };
    let http1 = upstream(Speaks::Http1);
    let http2 = upstream(Speaks::Http2);
    let session = Arc::new(Session { connection, scheme, http1, http2 });
    let between_requests = BetweenRequests::new();
    let client = TargetEscaper::around(client, between_requests.clone());
    let service = hyper::service::service_fn(|request: Request<Incoming>| {
        let session = session.clone();
        let between_requests = between_requests.clone();
        let is_http1 = request.version() < Version::HTTP_2;
        async move {
            let response =
                session.forward(request).await.unwrap_or_else(|error| session.failure(&error));
            if is_http1 && response.status() != StatusCode::SWITCHING_PROTOCOLS {
                between_requests.set();
            }
            io::Result::Ok(response)
        }
    });
    let mut server = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
    server
        .http1()
        .preserve_header_case(true)
        .auto_date_header(false)
        .half_close(true)
        .max_headers(MAX_HEADERS);
    server
        .serve_connection_with_upgrades(TokioIo::new(client), service)
        .await
        .map_err(io::Error::other)
}

impl Session {
    async fn forward(&self, mut request: Request<Incoming>) -> io::Result<Response<Body>> {
        let upgrade = hyper::upgrade::on(&mut request);
        let (mut head, incoming) = request.into_parts();
        let to = self.make_url_absolute(&mut head)?;
        let login = self.login_for(&to, &head);
        let is_for_tokens = login.is_some()
            && ["/token", "/refresh"].iter().any(|end| head.uri.path().ends_with(end));
        let need = match self.rules_for(&to) {
            _ if is_for_tokens => Need::Whole,
            Some(rules) if rules.read_bodies => Need::Json,
            _ => Need::Nothing,
        };
        let target = Target::of(&self.connection, &to, &head);
        let for_mcp = target.as_ref().and_then(|target| target.need(&head));
        let mut start = BodyStart::read(&head, incoming, need.max(for_mcp.unwrap_or(need))).await?;
        let mcp = target
            .and_then(|target| Exchange::begin(&self.connection, target, &mut head, &mut start));
        let Clearance { swaps, filter, ruling, .. } = match login {
            Some(login) => self.clear(login, &to, login::presented(&head, &start)).await?,
            None => Clearance::default(),
        };
        let credentials = self.approve_credentials(&to, &mut head, &swaps).await?;
        let inspector = self.authorize(&to, &head, &start, mcp.as_ref(), ruling).await?;
        let mut scrubber = self.add_credentials(&to, &credentials, &mut head, &start)?;
        if !swaps.is_empty() {
            login::make_real(&swaps, &mut head, &mut start, &mut scrubber)?;
        }
        if filter.is_some() {
            head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }

        let upstream = if head.version == Version::HTTP_2 { &self.http2 } else { &self.http1 };
        self.adapt_to_next_hop(&mut head);
        if let Some(mcp) = &mcp
            && let Some(refusal) = mcp.decide(&head, upstream).await?
        {
            return Ok(refusal);
        }
        let gate = mcp.as_ref().map(|mcp| mcp.gate.clone());
        let sent = upstream.request(Request::from_parts(head, start.into_body(inspector)));
        let answered = async move {
            let mut response = sent.await.map_err(keep_refusal)?;
            if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                tokio::spawn(join_upgraded(upgrade, hyper::upgrade::on(&mut response), gate));
            }
            remove_hop_headers(response.headers_mut());
            io::Result::Ok(response)
        };
        let Some(filter) = filter else {
            let response = body::scrubbed(answered.await?, scrubber)?;
            return Ok(match mcp {
                Some(mcp) => mcp.observed(response),
                None => response,
            });
        };
        // A task of its own, so that new tokens are stored even if the client is killed meanwhile.
        let filtered = async move { login::filtered(answered.await?, filter, scrubber).await };
        tokio::spawn(tokio::time::timeout(TOKEN_TIMEOUT, filtered)).await??
    }

    /// The keeper of the agent's credentials, if it watches this request. A placeholder must reach
    /// the host that was judged and no other.
    fn login_for(&self, to: &Destination, head: &Parts) -> Option<Arc<dyn Login>> {
        let connection = &self.connection;
        let url_host = head.uri.host().unwrap_or_default().trim_end_matches('.');
        let is_that_host = match self.scheme {
            Scheme::Https => !to.is_named() || url_host.eq_ignore_ascii_case(&to.host()),
            Scheme::Http => to.host() == connection.to.host() && to.port() != HTTPS_PORT,
        };
        let login = &connection.network.login;
        (is_that_host && login.watches(&connection.origin, to.endpoint())).then(|| login.clone())
    }

    async fn clear(
        &self,
        login: Arc<dyn Login>,
        to: &Destination,
        request: Presented,
    ) -> io::Result<Clearance> {
        let host = to.clone();
        let clear = move |this: &Connection| login.clear(&this.origin, host.endpoint(), &request);
        let clearance = self.connection.blocking(clear).await?.map_err(refusal)?;
        if clearance.is_admitted && to.host() == self.connection.to.host() {
            self.connection.note_admitted();
        }
        Ok(clearance)
    }

    /// Rejects a request that servers could read in different ways, and returns where it is going.
    fn make_url_absolute(&self, head: &mut Parts) -> io::Result<Destination> {
        let has = |name| head.headers.contains_key(name);
        if has(header::TRANSFER_ENCODING) && has(header::CONTENT_LENGTH) {
            return Err(bad_request("the request has two lengths"));
        }
        if head.method == Method::CONNECT
            || head.version < Version::HTTP_2 && head.uri.scheme().is_some()
        {
            let why = "a proxy would hide where it goes; set HTTPS_PROXY for reins itself, and connect directly";
            return Err(refusal(why.into()));
        }
        let authority = self
            .authority_of(head)
            .ok_or_else(|| bad_request("the request must name exactly one host"))?;
        let scheme = if self.scheme == Scheme::Https { "https" } else { "http" };
        let rest = head.uri.path_and_query().map_or("/", |rest| rest.as_str());
        head.uri = format!("{scheme}://{authority}{rest}")
            .parse()
            .map_err(|_| bad_request("the URL is malformed"))?;
        Ok(self.connection.named(authority.host()))
    }

    fn authority_of(&self, head: &Parts) -> Option<Authority> {
        let mut named = Vec::from_iter(head.uri.authority().cloned());
        for host in head.headers.get_all(header::HOST) {
            named.push(Authority::try_from(host.as_bytes()).ok()?);
        }
        if named.is_empty() && head.version == Version::HTTP_10 {
            let own = &self.connection.to;
            return format!("{}:{}", own.host(), own.port()).parse().ok();
        }
        let first = named.first()?;
        let agrees = |other: &Authority| {
            other.host().eq_ignore_ascii_case(first.host()) && !other.as_str().contains('@')
        };
        named.iter().all(agrees).then(|| first.clone())
    }

    fn rules_for(&self, to: &Destination) -> Option<&Rules> {
        let network = &self.connection.network;
        network.rules.as_deref().filter(|_| !network.authorizer.is_tunnelled(to.endpoint()))
    }

    fn ruling(
        &self,
        to: &Destination,
        head: &Parts,
        start: &BodyStart,
    ) -> io::Result<Option<Ruling>> {
        let Some(rules) = self.rules_for(to) else { return Ok(None) };
        let ruling = rule_on(rules, to, head, &start.bytes).map_err(bad_request)?;
        let would_pass = ruling.as_ref().is_none_or(|ruling| ruling.verdict == Verdict::Allow);
        let is_unseen = would_pass && rules.read_bodies && start.hides_json(head);
        Ok(if is_unseen { Some(input::unseen_body()) } else { ruling })
    }

    /// Judges the host and the start of the request. Returns what judges the rest of its body.
    async fn authorize(
        &self,
        to: &Destination,
        head: &Parts,
        start: &BodyStart,
        mcp: Option<&Exchange>,
        for_login: Option<Ruling>,
    ) -> io::Result<Option<Inspector>> {
        let connection = &self.connection;
        let is_tunnelled = connection.network.authorizer.is_tunnelled(to.endpoint());
        let is_for_login = for_login.is_some();
        let ruling = self.ruling(to, head, start)?.or(for_login);
        if ruling.is_none() {
            connection.admit(to.clone()).await?;
        }
        // A rule about one host does not open the address of another.
        let is_denied = ruling.as_ref().is_some_and(|ruling| ruling.verdict == Verdict::Deny);
        if to.host() != connection.to.host() && !is_denied {
            connection.admit(connection.to.clone()).await?;
        }
        if is_tunnelled {
            return Ok(None);
        }
        let mut message = Message { ruling: ruling.clone(), ..message_for(head, &start.bytes) };
        if let Some(line) = &mut message.request_line {
            line.has_body |= start.whole().is_none();
        }
        let target = message.target.clone();
        message.is_for_mcp = mcp.is_some();
        if mcp.is_some_and(Exchange::has_only_calls) {
            message.content.clone_from(&target);
        }
        // A login sends codes and tokens of its own, as any request's headers may.
        if is_for_login {
            message.headers += &std::mem::take(&mut message.content);
        }
        connection.inspect_for(to.clone(), message).await.map_err(refusal)?;
        if let Some(ruling) = &ruling {
            connection.record_by_rule(to, ruling)?;
        }
        Ok(Some(Inspector { connection: connection.clone(), target }))
    }

    /// The credentials that may become real in this request. There are none unless the server
    /// proves its name, or is on this machine.
    async fn approve_credentials(
        &self,
        to: &Destination,
        head: &mut Parts,
        cleared: &[(String, String)],
    ) -> io::Result<Vec<Arc<Credential>>> {
        let connection = &self.connection;
        let url_host = head.uri.host().unwrap_or_default().trim_end_matches('.');
        let is_proven = self.scheme == Scheme::Https && url_host.eq_ignore_ascii_case(&to.host());
        if to.host() != connection.to.host() || !(is_proven || connection.to.is_loopback()) {
            return Ok(Vec::new());
        }
        let mut approved = Vec::new();
        for credential in connection.network.broker.for_request(to.endpoint(), &head.headers) {
            if cleared.contains(&credential.swap()) {
                continue;
            }
            let outcome = match &credential.approval {
                Some(wanted) => connection.use_credential(wanted.clone()).await,
                None => Ok(()),
            };
            match outcome {
                Ok(()) => approved.push(credential),
                // A package manager sends its token with every download, and most need none.
                Err(_) if connection.is_admitted(to) => credential.take_out_of(&mut head.headers),
                Err(refused) => return Err(refused),
            }
        }
        Ok(approved)
    }

    fn add_credentials(
        &self,
        to: &Destination,
        credentials: &[Arc<Credential>],
        head: &mut Parts,
        start: &BodyStart,
    ) -> io::Result<Scrubber> {
        let mut scrubber = Scrubber::default();
        if credentials.is_empty() {
            return Ok(scrubber);
        }
        let swaps = Vec::from_iter(credentials.iter().map(|credential| credential.swap()));
        credentials::put_in(&swaps, &mut head.headers, &mut scrubber);
        if let Some(key) = self.connection.network.broker.aws_key(to.endpoint()) {
            sigv4::sign_again(head, start.whole(), &key).map_err(bad_request)?;
        }
        Ok(scrubber)
    }

    fn adapt_to_next_hop(&self, head: &mut Parts) {
        remove_hop_headers(&mut head.headers);
        let is_http2 = head.version == Version::HTTP_2;
        if is_http2 {
            head.headers.remove(header::HOST);
            join_cookies(&mut head.headers);
        }
        // Over TLS the server chooses the version.
        if !is_http2 || self.scheme == Scheme::Https {
            head.version = Version::HTTP_11;
        }
        if self.scheme == Scheme::Http
            && let Via::Forward(proxy) = self.connection.via(Traffic::Http)
            && let Some(login) = proxy.login
        {
            head.headers.insert(header::PROXY_AUTHORIZATION, login);
        }
    }

    fn failure(&self, error: &io::Error) -> Response<Body> {
        let outermost = error.get_ref().map_or(error as &dyn Error, |inner| inner);
        let why = causes(outermost).last().map(ToString::to_string).unwrap_or_default();
        let (status, text) = match error.kind() {
            io::ErrorKind::PermissionDenied => {
                (StatusCode::FORBIDDEN, format!("refused this request: {why}"))
            }
            io::ErrorKind::InvalidInput => (StatusCode::BAD_REQUEST, why),
            _ => (
                StatusCode::BAD_GATEWAY,
                format!("cannot reach {}: {why}", self.connection.to.host()),
            ),
        };
        let mut response = Response::new(body::whole(format!("reins: {text}\n").into()));
        *response.status_mut() = status;
        let plain_text = HeaderValue::from_static("text/plain; charset=utf-8");
        response.headers_mut().insert(header::CONTENT_TYPE, plain_text);
        response
    }
}

/// A request and the start of its body, with no ruling yet.
pub fn message_for(head: &Parts, body: &[u8]) -> Message {
    let target = format!("{} {}", head.method, head.uri);
    Message {
        content: format!("{target}\n{}", String::from_utf8_lossy(body)),
        target,
        headers: headers_as_text(&head.headers),
        request_line: Some(RequestLine {
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            has_query: head.uri.query().is_some(),
            has_body: !body.is_empty(),
        }),
        ..Message::default()
    }
}

/// `gate` is there if the server is an MCP server.
async fn join_upgraded(
    client: OnUpgrade,
    server: OnUpgrade,
    gate: Option<Arc<dyn Gate>>,
) -> io::Result<()> {
    let (client, server) = tokio::try_join!(client, server).map_err(io::Error::other)?;
    let (client, server) = (Box::new(TokioIo::new(client)), Box::new(TokioIo::new(server)));
    match gate {
        Some(gate) => mcp::websocket::relay(client, server, gate).await,
        None => tunnel(client, server).await,
    }
}

/// Removes what describes one hop only. The body is framed afresh for the next.
fn remove_hop_headers(headers: &mut HeaderMap) {
    if !headers.contains_key(header::UPGRADE) {
        headers.remove(header::CONNECTION);
    }
    for name in ["keep-alive", "proxy-connection", "expect", "alt-svc"] {
        headers.remove(name);
    }
}

/// HTTP/2 may split the header, but an HTTP/1.1 server takes only one (RFC 9113, section 8.2.3).
fn join_cookies(headers: &mut HeaderMap) {
    let parts: Vec<_> = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if parts.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&parts.join(&b"; "[..]))
    {
        headers.insert(header::COOKIE, joined);
    }
}

fn bad_request(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why)
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |cause| (*cause).source())
}

/// A refusal can also come while the body is being sent, or the address is being judged.
fn keep_refusal(error: hyper_util::client::legacy::Error) -> io::Error {
    let is_refusal = causes(&error)
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::PermissionDenied);
    let kind = if is_refusal { io::ErrorKind::PermissionDenied } else { io::ErrorKind::Other };
    io::Error::new(kind, error)
}
