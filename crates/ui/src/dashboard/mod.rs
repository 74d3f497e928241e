//! `reins dashboard`: a web page from which to follow, answer and review runs.
//!
//! [`access`] decides who is served, and [`routes`] lists what the page can ask for. The page keeps
//! one request open, which [`updates`] completes when something that it shows has changed.

mod access;
mod assets;
mod board;
mod files;
mod host;
mod outcomes;
mod overview;
mod patch;
mod processes;
mod reply;
mod request;
mod restore;
mod routes;
mod timeline;
mod updates;

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use reins_store::Runs;
use reins_sys::LogError;

use self::access::Access;
pub use self::host::PublicHost;
use self::reply::{Failure, Reply};
use self::request::Query;
pub use self::restore::StageCheck;
use self::routes::Api;

const MAX_BODY_BYTES: usize = 1 << 20;
/// `accept` fails at once for as long as the process has no descriptor to spare.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// A dashboard that has its port and is ready to serve.
pub struct Dashboard {
    listener: TcpListener,
    access: Access,
    api: Api,
    _registration: File,
    _port_claim: File,
}

impl Dashboard {
    /// Binds to loopback. Port 0 picks a free one. The preview of an apply shows what `check` finds.
    pub fn bind(runs: Runs, port: u16, check: StageCheck) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        Ok(Self {
            listener,
            access: Access::new(port)?,
            _registration: reins_control::register_reviewer(&runs)?,
            _port_claim: reins_control::claim_port(&runs, port)?,
            api: Api::new(runs, check),
        })
    }

    /// The address to open, token included.
    pub fn url(&self) -> String {
        self.access.local_url()
    }

    /// Also answers to `host`, behind a tunnel or a reverse proxy. Returns the address there.
    pub fn add_host(&mut self, host: PublicHost) -> String {
        self.access.add_host(host)
    }

    /// Serves until the process ends.
    pub fn serve(self) -> io::Result<Infallible> {
        let site = Arc::new(Site { access: self.access, api: Arc::new(self.api) });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(accept_forever(self.listener, site))
    }
}

async fn accept_forever(listener: TcpListener, site: Arc<Site>) -> io::Result<Infallible> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let Some((stream, _)) = listener.accept().await.log_error("accept a browser") else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let site = site.clone();
        let service = service_fn(move |request| {
            let site = site.clone();
            async move { site.respond(request).await.into_response() }
        });
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new());
        tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
    }
}

struct Site {
    access: Access,
    api: Arc<Api>,
}

impl Site {
    async fn respond(&self, request: Request<Incoming>) -> Reply {
        let is_for_a_program = request.uri().path().starts_with("/api/");
        match self.try_respond(request).await {
            Ok(reply) => reply,
            Err(failure) if is_for_a_program => failure.as_json(),
            Err(failure) => failure.as_page(),
        }
    }

    async fn try_respond(&self, request: Request<Incoming>) -> Result<Reply, Failure> {
        let (head, body) = request.into_parts();
        let path = head.uri.path().to_owned();
        self.access.check_address(&head)?;
        if let Some(asset) = assets::find(&path) {
            return Ok(asset);
        }
        let query = Query::parse(head.uri.query().unwrap_or_default());
        self.access.check_token(&head, &query)?;
        if path == "/" {
            return Ok(assets::page());
        }

        routes::check_method(&head.method, &path)?;
        let body = Limited::new(body, MAX_BODY_BYTES).collect().await;
        let body = body.map_err(|error| Failure::new(StatusCode::PAYLOAD_TOO_LARGE, error))?;
        let body = body.to_bytes();
        let api = self.api.clone();
        if path == "/api/updates" {
            return Reply::json(&updates::wait(api, request::parse_body(&body)?).await?);
        }
        tokio::task::spawn_blocking(move || api.call(&path, &query, &body)).await?
    }
}
