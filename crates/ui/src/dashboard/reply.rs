//! Replies, and the status code of each failure.

use std::io;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::{Response, StatusCode, header};
use reins_store::Error;
use serde::Serialize;

const JSON: &str = "application/json";
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub type Result<T, E = Failure> = std::result::Result<T, E>;

pub struct Reply {
    status: StatusCode,
    content_type: &'static str,
    body: Bytes,
}

impl Reply {
    pub fn ok(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { status: StatusCode::OK, content_type, body: body.into() }
    }

    pub fn json(value: &impl Serialize) -> Result<Self> {
        Ok(Self::ok(JSON, serde_json::to_vec(value).map_err(Failure::internal)?))
    }

    pub fn into_response(self) -> hyper::http::Result<Response<Full<Bytes>>> {
        let mut response = Response::builder().status(self.status);
        for (name, value) in HEADERS {
            response = response.header(name, value);
        }
        response.header(header::CONTENT_TYPE, self.content_type).body(Full::new(self.body))
    }
}

#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    fn internal(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn as_json(&self) -> Reply {
        let body = serde_json::json!({"error": self.message}).to_string();
        Reply { status: self.status, ..Reply::ok(JSON, body) }
    }

    /// Plain text would be too small to read on a phone.
    pub fn as_page(&self) -> Reply {
        let message = self.message.replace('&', "&amp;").replace('<', "&lt;");
        let head = r#"<!doctype html><meta name="viewport" content="width=device-width">"#;
        let body = format!("{head}<title>reins</title><p>{message}</p>\n");
        Reply { status: self.status, ..Reply::ok("text/html; charset=utf-8", body) }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        // The other crates refuse with `Error::other`, which no system call gives.
        if error.kind() == io::ErrorKind::Other {
            Self::new(StatusCode::CONFLICT, error)
        } else {
            Self::internal(error)
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Io(error) => error.into(),
            Error::NoSuchRun(_) => Self::not_found(error),
            Error::AmbiguousPrefix(_) => Self::bad_request(error),
            Error::Collected(_) => Self::new(StatusCode::GONE, error),
            Error::Damaged { .. } => Self::internal(error),
            _ => Self::new(StatusCode::CONFLICT, error),
        }
    }
}

impl From<tokio::task::JoinError> for Failure {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}
