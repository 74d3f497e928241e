//! `reins dashboard`: the web server, and who may use it.

mod api;
mod overview;

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use reins_audit::{Store, random_hex};
use sha2::{Digest, Sha256};

use crate::control;

const LONGEST_BODY: usize = 1 << 20;
const TEXT: &str = "text/plain; charset=utf-8";
const ASSETS: [(&str, &str, &str); 5] = [
    ("/style.css", "text/css", include_str!("../../dashboard/style.css")),
    ("/app.js", "text/javascript", include_str!("../../dashboard/app.js")),
    ("/page.js", "text/javascript", include_str!("../../dashboard/page.js")),
    ("/questions.js", "text/javascript", include_str!("../../dashboard/questions.js")),
    ("/views.js", "text/javascript", include_str!("../../dashboard/views.js")),
];
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// A dashboard that has its port and is ready to serve.
pub struct Dashboard {
    listener: TcpListener,
    site: Arc<Site>,
    _locks: [std::fs::File; 2],
}

struct Site {
    port: u16,
    /// Lives only in memory and in the printed URL. A cookie would go to every port of this host.
    token: String,
    api: api::Api,
}

type Reply = (StatusCode, &'static str, Bytes);

impl Dashboard {
    /// Binds to loopback. Port 0 picks a free one.
    pub fn bind(store: Store, port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let _locks = [control::attend(&store)?, control::claim_port(&store, port)?];
        Ok(Self {
            listener,
            _locks,
            site: Arc::new(Site { port, token: random_hex::<24>()?, api: api::Api::new(store) }),
        })
    }

    /// The address to open, token included.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.site.port, self.site.token)
    }

    /// Serves until the process ends.
    pub fn serve(self) -> io::Result<Infallible> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            loop {
                let (Ok((stream, _)), site) = (listener.accept().await, self.site.clone()) else {
                    continue;
                };
                let service =
                    hyper::service::service_fn(move |request| respond(site.clone(), request));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .timer(TokioTimer::new())
                        .serve_connection(TokioIo::new(stream), service),
                );
            }
        })
    }
}

async fn respond(
    site: Arc<Site>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Box<dyn std::error::Error + Send + Sync>> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, LONGEST_BODY).collect().await?.to_bytes();
    let (status, kind, body) =
        tokio::task::spawn_blocking(move || site.route(&head, &body)).await?;
    let response = HEADERS
        .into_iter()
        .fold(Response::builder(), |response, (name, value)| response.header(name, value));
    Ok(response.status(status).header(header::CONTENT_TYPE, kind).body(Full::new(body))?)
}

impl Site {
    /// Another name for this address is a site that has had its DNS pointed here.
    fn is_own(&self, value: &HeaderValue, scheme: &str) -> bool {
        ["127.0.0.1", "localhost"]
            .iter()
            .any(|host| *value == format!("{scheme}{host}:{}", self.port))
    }

    fn route(&self, head: &Parts, body: &[u8]) -> Reply {
        let refuse = |status, text: &'static str| (status, TEXT, text.into());
        let is_foreign = !head.headers.get(header::HOST).is_some_and(|host| self.is_own(host, ""))
            || head
                .headers
                .get(header::ORIGIN)
                .is_some_and(|origin| !self.is_own(origin, "http://"));
        if is_foreign {
            return refuse(
                StatusCode::FORBIDDEN,
                "The dashboard answers only to its own address.\n",
            );
        }
        let path = head.uri.path();
        if let Some((_, kind, content)) = ASSETS.iter().find(|(name, ..)| *name == path) {
            return (StatusCode::OK, kind, (*content).into());
        }
        let query: HashMap<_, _> =
            form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
                .into_owned()
                .collect();
        let in_header = head
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        let offered = in_header
            .or(query.get("token").filter(|_| head.method == Method::GET).map(String::as_bytes));
        // Comparing hashes gives nothing away through timing.
        if offered.map(Sha256::digest) != Some(Sha256::digest(&self.token)) {
            return refuse(
                StatusCode::UNAUTHORIZED,
                "The token is missing or wrong. Open the address that `reins dashboard` printed.\n",
            );
        }
        if path == "/" {
            return (
                StatusCode::OK,
                "text/html; charset=utf-8",
                include_str!("../../dashboard/index.html").into(),
            );
        }
        match self.api.call(&head.method, path, &query, body) {
            Ok(Some(value)) => (StatusCode::OK, "application/json", value.to_string().into()),
            Ok(None) => refuse(StatusCode::NOT_FOUND, "There is no such page.\n"),
            Err(error) => (StatusCode::CONFLICT, TEXT, error.to_string().into()),
        }
    }
}
