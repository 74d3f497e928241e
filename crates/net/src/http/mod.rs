//! HTTP/1.1 and HTTP/2, request by request.

mod body;
mod connector;
mod input;
mod sigv4;

use std::io;
use std::sync::Arc;

use body::{Body, Opening};
use connector::Connector;
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Version};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use reins_policy::Verdict;

use crate::connection::{Connection, Stream, tunnel};
use crate::credentials::Scrubber;
use crate::{Destination, Inspection};

struct Session {
    connection: Arc<Connection>,
    is_tls: bool,
    /// A request to upgrade needs a connection that speaks HTTP/1.1.
    clients: [Client<Connector, Body>; 2],
}

pub async fn serve(connection: Arc<Connection>, client: Stream, is_tls: bool) -> io::Result<()> {
    let clients = [false, true].map(|may_be_http2| {
        let connector = Connector { connection: connection.clone(), may_be_http2 };
        Client::builder(TokioExecutor::new())
            .http1_preserve_header_case(true)
            .http1_title_case_headers(true)
            .http2_only(may_be_http2 && !is_tls)
            .build(connector)
    });
    let session = Arc::new(Session { connection, is_tls, clients });
    let service = hyper::service::service_fn(|request| {
        let session = session.clone();
        async move {
            io::Result::Ok(
                session.forward(request).await.unwrap_or_else(|error| session.failure(&error)),
            )
        }
    });
    let mut builder = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
    builder.http1().preserve_header_case(true).auto_date_header(false).half_close(true);
    builder
        .serve_connection_with_upgrades(TokioIo::new(client), service)
        .await
        .map_err(io::Error::other)
}

fn bad(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why)
}

/// The one host that a request is for.
fn authority_of(head: &Parts) -> io::Result<Authority> {
    let headers = head
        .headers
        .get_all(header::HOST)
        .iter()
        .map(|host| Authority::try_from(host.as_bytes()).ok());
    let named: Option<Vec<_>> =
        head.uri.authority().cloned().map(Some).into_iter().chain(headers).collect();
    let agree = |named: &Vec<Authority>| {
        named.iter().all(|other| {
            other.host().eq_ignore_ascii_case(named[0].host()) && !other.as_str().contains('@')
        })
    };
    named
        .filter(agree)
        .and_then(|named| named.into_iter().next())
        .ok_or_else(|| bad("the request must name exactly one host"))
}

/// Removes what describes one hop only. The body is framed afresh for the next.
fn strip_hop(headers: &mut HeaderMap) {
    if !headers.contains_key(header::UPGRADE) {
        headers.remove(header::CONNECTION);
    }
    ["keep-alive", "proxy-connection", "expect", "alt-svc"]
        .into_iter()
        .for_each(|name| _ = headers.remove(name));
}

impl Session {
    fn failure(&self, error: &io::Error) -> Response<Body> {
        let causes = std::iter::successors(
            Some(error.get_ref().map_or(error as &dyn std::error::Error, |inner| inner)),
            |cause| cause.source(),
        );
        let (status, cause) =
            match (error.kind(), causes.last().map(ToString::to_string).unwrap_or_default()) {
                (io::ErrorKind::PermissionDenied, why) => {
                    (StatusCode::FORBIDDEN, format!("refused this request: {why}"))
                }
                (io::ErrorKind::InvalidInput, why) => (StatusCode::BAD_REQUEST, why),
                (_, why) => (
                    StatusCode::BAD_GATEWAY,
                    format!("cannot reach {}: {why}", self.connection.to.host()),
                ),
            };
        let mut response = Response::new(body::whole(format!("reins: {cause}\n").into()));
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        response
    }

    async fn forward(&self, mut request: Request<Incoming>) -> io::Result<Response<Body>> {
        let upgrade = hyper::upgrade::on(&mut request);
        let ((mut head, incoming), connection) = (request.into_parts(), &self.connection);
        if head.headers.contains_key(header::TRANSFER_ENCODING)
            && head.headers.contains_key(header::CONTENT_LENGTH)
        {
            return Err(bad("the request has two lengths"));
        }
        if head.method == Method::CONNECT
            || head.version < Version::HTTP_2 && head.uri.scheme().is_some()
        {
            let why = "a proxy would hide where it goes; set HTTPS_PROXY for reins itself, and connect directly";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
        }
        let authority = authority_of(&head)?;
        let (to, scheme) =
            (connection.named(authority.host()), if self.is_tls { "https" } else { "http" });
        head.uri = format!(
            "{scheme}://{authority}{}",
            head.uri.path_and_query().map_or("/", |rest| rest.as_str())
        )
        .parse()
        .map_err(|_| bad("the URL is malformed"))?;

        let is_judged = !connection.network.gate.is_tunnelled(to.endpoint());
        let opening = Opening::read(&head, incoming).await?;
        let target = format!("{} {}", head.method, head.uri);
        self.judge(&to, &head, &opening, is_judged.then_some(&target)).await?;
        let scrubber = self.add_credentials(&to, &mut head, &opening)?;

        let is_http2 = head.version == Version::HTTP_2;
        head.version = if is_http2 && !self.is_tls { Version::HTTP_2 } else { Version::HTTP_11 };
        strip_hop(&mut head.headers);
        if is_http2 {
            head.headers.remove(header::HOST);
        }
        let proxy = connection
            .network
            .dialer
            .proxy_for(&connection.to.host(), connection.to.port())
            .filter(|_| !self.is_tls);
        head.headers.extend(
            proxy
                .and_then(|proxy| proxy.basic_auth().cloned())
                .map(|login| (header::PROXY_AUTHORIZATION, login)),
        );
        let body = opening.into_body(is_judged.then(|| (connection.clone(), target)));
        let mut response = self.clients[usize::from(is_http2)]
            .request(Request::from_parts(head, body))
            .await
            .map_err(unwrap_refusal)?;

        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let server = hyper::upgrade::on(&mut response);
            tokio::spawn(async move {
                let (client, server) =
                    tokio::try_join!(upgrade, server).map_err(io::Error::other)?;
                tunnel(Box::new(TokioIo::new(client)), Box::new(TokioIo::new(server))).await
            });
        }
        if !scrubber.is_idle()
            && response
                .headers()
                .get(header::CONTENT_ENCODING)
                .is_some_and(|encoding| encoding != "identity")
        {
            return Err(io::Error::other(
                "its response is compressed, and could hide a credential",
            ));
        }
        strip_hop(response.headers_mut());
        scrubber.scrub_headers(response.headers_mut());
        Ok(response.map(|incoming| body::scrubbed(incoming, scrubber)))
    }

    /// Without a `target`, only the host is judged.
    async fn judge(
        &self,
        to: &Destination,
        head: &Parts,
        opening: &Opening,
        target: Option<&String>,
    ) -> io::Result<()> {
        let connection = &self.connection;
        let rules = connection.network.rules.as_ref().filter(|_| target.is_some());
        let ruling = rules
            .map(|rules| input::rule_on(rules, to, head, &opening.bytes).map_err(bad))
            .transpose()?
            .flatten();
        if ruling.is_none() {
            connection.admit(to.clone()).await?;
        }
        // A rule about one host does not open the address of another.
        if to.host() != connection.to.host()
            && ruling.as_ref().is_none_or(|ruling| ruling.verdict != Verdict::Deny)
        {
            connection.admit(connection.to.clone()).await?;
        }
        let Some(target) = target else { return Ok(()) };
        let headers = head
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes())))
            .collect();
        let content = format!("{target}\n{}", String::from_utf8_lossy(&opening.bytes));
        connection
            .inspect(Inspection {
                target: target.clone(),
                content,
                headers,
                ruling,
                is_continuation: false,
            })
            .await
    }

    /// Only where the server proves its name, or is on this machine.
    fn add_credentials(
        &self,
        to: &Destination,
        head: &mut Parts,
        opening: &Opening,
    ) -> io::Result<Scrubber> {
        let (broker, own) = (&self.connection.network.broker, &self.connection.to);
        let is_local =
            matches!(own, Destination::Inet { address, .. } if address.ip().is_loopback());
        let is_proven = self.is_tls
            && head
                .uri
                .host()
                .is_some_and(|host| host.trim_end_matches('.').eq_ignore_ascii_case(&to.host()));
        if !broker.serves(to.endpoint()) || to.host() != own.host() || !(is_proven || is_local) {
            return Ok(Scrubber::default());
        }
        head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let scrubber = broker.put_in(to.endpoint(), &mut head.headers);
        let secret = broker.real_value(to.endpoint(), "AWS_SECRET_ACCESS_KEY");
        secret.map_or(Ok(()), |secret| {
            sigv4::sign_again(head, opening.whole(), secret).map_err(bad)
        })?;
        Ok(scrubber)
    }
}

/// A refusal can also come while the body is being sent, or the address is being judged.
fn unwrap_refusal(error: hyper_util::client::legacy::Error) -> io::Error {
    let mut causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let is_refusal = causes.any(|cause| {
        cause
            .downcast_ref::<io::Error>()
            .is_some_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
    });
    io::Error::new(
        if is_refusal { io::ErrorKind::PermissionDenied } else { io::ErrorKind::Other },
        error,
    )
}
