//! Finds the credentials in a request to one of the agent's hosts, and makes its placeholders real.

use std::io::{self, Read};

use http_body_util::{BodyExt, Limited};
use hyper::Response;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use serde_json::{Map, Value};

use super::body::{self, Body, BodyStart};
use super::text::MAX_WHOLE;
use crate::credentials::{self, Scrubber};
use crate::login::{Presented, TokenFilter};

const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
const KEY_PARAMETER: &str = "key";
/// A longer body is no request for tokens.
const MAX_FORM: usize = 64 << 10;

/// The top-level fields of a short body.
enum Form {
    Json(Map<String, Value>),
    Encoded(Vec<(String, String)>),
}

impl Form {
    fn read(head: &Parts, start: &BodyStart) -> Option<Self> {
        let body = start.whole().filter(|body| body.len() <= MAX_FORM)?;
        if let Ok(fields) = serde_json::from_slice(body) {
            return Some(Self::Json(fields));
        }
        let kind = head.headers.get(header::CONTENT_TYPE)?.as_bytes().to_ascii_lowercase();
        kind.starts_with(b"application/x-www-form-urlencoded").then(|| Self::Encoded(decode(body)))
    }

    fn texts(&mut self) -> Vec<(&str, &mut String)> {
        match self {
            Self::Encoded(pairs) => {
                pairs.iter_mut().map(|(name, text)| (name.as_str(), text)).collect()
            }
            Self::Json(fields) => fields
                .iter_mut()
                .filter_map(|(name, value)| match value {
                    Value::String(text) => Some((name.as_str(), text)),
                    _ => None,
                })
                .collect(),
        }
    }

    fn into_bytes(self) -> Bytes {
        match self {
            Self::Json(fields) => Value::Object(fields).to_string().into(),
            Self::Encoded(pairs) => encode(&pairs).into(),
        }
    }
}

fn decode(bytes: &[u8]) -> Vec<(String, String)> {
    form_urlencoded::parse(bytes).into_owned().collect()
}

fn encode(pairs: &[(String, String)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

fn query_of(head: &Parts) -> Vec<(String, String)> {
    decode(head.uri.query().unwrap_or_default().as_bytes())
}

/// As in `refresh_token` and `subject_token`. Any other field could be read back, or shown to a model.
fn holds_token(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with("token")
}

pub fn presented(head: &Parts, start: &BodyStart) -> Presented {
    let mut found = Presented {
        method: head.method.to_string(),
        path: head.uri.path().to_owned(),
        ..Presented::default()
    };
    for (name, value) in &head.headers {
        let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
        if KEY_HEADERS.contains(&name.as_str()) {
            // What follows a scheme such as `Bearer`.
            let credential = value.split_once(' ').map_or(value.as_str(), |(_, rest)| rest);
            found.credentials.push(credential.trim().to_owned());
        }
        found.values.push(value);
    }
    for (name, value) in query_of(head) {
        if name == KEY_PARAMETER {
            found.credentials.push(value.clone());
        }
        found.values.push(value);
    }
    for (name, text) in Form::read(head, start).iter_mut().flat_map(Form::texts) {
        if name == "client_id" {
            found.client_id.clone_from(text);
        } else if holds_token(name) {
            if name.starts_with("refresh") {
                found.credentials.push(text.clone());
            }
            found.body_tokens.push(text.clone());
        }
    }
    found.credentials.retain(|credential| !credential.is_empty() && credential != "Bearer");
    found
}

/// Puts the real values into a request, and has `scrubber` take them out of its response.
pub fn make_real(
    swaps: &[(String, String)],
    head: &mut Parts,
    start: &mut BodyStart,
    scrubber: &mut Scrubber,
) -> io::Result<()> {
    credentials::put_in(swaps, &mut head.headers, scrubber);
    let swap = |text: &mut String| {
        let found = swaps.iter().find(|(placeholder, _)| text == placeholder);
        found.map(|(_, real)| text.clone_from(real)).is_some()
    };
    let mut query = query_of(head);
    if query.iter_mut().fold(false, |is_changed, (_, value)| swap(value) | is_changed) {
        let url = head.uri.to_string();
        let before_query = url.split('?').next().unwrap_or_default();
        head.uri =
            format!("{before_query}?{}", encode(&query)).parse().map_err(io::Error::other)?;
    }
    let Some(mut form) = Form::read(head, start) else { return Ok(()) };
    let mut is_changed = false;
    for (name, text) in form.texts() {
        is_changed |= holds_token(name) && swap(text);
    }
    if is_changed {
        start.bytes = form.into_bytes();
        head.headers.remove(header::TRANSFER_ENCODING);
        head.headers.insert(header::CONTENT_LENGTH, HeaderValue::from(start.bytes.len()));
    }
    Ok(())
}

/// A response whose tokens have passed through `filter`.
pub async fn filtered(
    response: Response<Incoming>,
    filter: TokenFilter,
    mut scrubber: Scrubber,
) -> io::Result<Response<Body>> {
    let kind = response.headers().get(header::CONTENT_TYPE);
    let is_stream = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    if !response.status().is_success() || is_stream {
        return body::scrubbed(response, scrubber);
    }
    let (mut head, incoming) = response.into_parts();
    let received = Limited::new(incoming, MAX_WHOLE).collect().await.map_err(io::Error::other)?;
    let mut bytes = received.to_bytes().to_vec();
    if head.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") {
        let zipped = std::mem::take(&mut bytes);
        flate2::read::GzDecoder::new(&zipped[..]).take(MAX_WHOLE as u64).read_to_end(&mut bytes)?;
        head.headers.remove(header::CONTENT_ENCODING);
    }
    // The filter writes the login to its file.
    let bytes = tokio::task::spawn_blocking(move || filter(&bytes)).await?;
    let bytes = [scrubber.scrub(&bytes), scrubber.rest()].concat();
    scrubber.scrub_headers(&mut head.headers);
    head.headers.remove(header::TRANSFER_ENCODING);
    head.headers.insert(header::CONTENT_LENGTH, HeaderValue::from(bytes.len()));
    Ok(Response::from_parts(head, body::whole(bytes.into())))
}
