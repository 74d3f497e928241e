//! One request, decoded so that it can mean only one thing.

use std::io::BufRead;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::fields;
use super::query::Query;
use super::routes::{Handler, Payload, Route, UNKNOWN};
use crate::authorizer::Need;
use crate::failure::{Failure, Result};
use crate::http::{Body, Headers, RequestHead, read_whole};

const MAX_JSON_MIB: u64 = 4;
/// How the names of the headers that are passed on start.
const PASSED_HEADERS: [&str; 5] =
    ["user-agent", "accept", "x-registry-", "x-docker-expose-session-", "x-meta-"];
/// The only parameters that may come more than once.
const REPEATED_PARAMETERS: [&str; 6] =
    ["t", "changes", "names", "extrahosts", "platform", "platforms"];
/// What clients send for a parameter that they do not use.
const UNSET_VALUES: [&str; 8] = ["", "0", "false", "False", "null", "[]", "{}", "default"];

pub struct Request {
    pub route: Route,
    pub method: String,
    /// What comes before the route's path: the API's version, and `/libpod` for Podman's own.
    prefix: String,
    /// The container, image, volume or network in its path. For an unknown request, the path.
    pub name: String,
    pub query: Query,
    /// As the client sent them.
    pub headers: Headers,
    /// An object if the route takes JSON, and else null.
    pub body: Value,
    /// What its route, parameters and fields need.
    pub needs: Vec<Need>,
}

impl Request {
    /// Leaves a body that is a stream in `from`.
    pub fn decode(head: RequestHead, from: &mut impl BufRead) -> Result<Self> {
        let RequestHead { method, target, headers } = head;
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let (prefix, route, name) = find_route(&method, path);
        let query = Query::parse(query);
        let needs = Vec::new();
        let mut request =
            Self { route, method, prefix, name, query, headers, body: Value::Null, needs };
        if route.handler == Handler::Unknown {
            request.needs.push(Need::unknown(format!("{} {}", request.method, request.name)));
            return Ok(request);
        }
        let body = request.read_json(from)?;
        request.check_query(&body);
        if let Payload::Json(object) = route.payload {
            request.body =
                fields::check(object, request.without_parameters(body), &mut request.needs)?;
        }
        Ok(request)
    }

    fn read_json(&self, from: &mut impl BufRead) -> Result<Value> {
        // Some clients announce chunks for the raw stream that follows.
        let is_raw = self.route.handler == Handler::Output && self.headers.is_chunked();
        if self.route.payload == Payload::Stream || is_raw {
            return Ok(Value::Null);
        }
        let bytes = read_whole(Body::new(from, &self.headers)?, MAX_JSON_MIB)?;
        if self.route.payload == Payload::Nothing || bytes.trim_ascii().is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&bytes).map_err(Failure::invalid)
    }

    /// Node's client sends all its options twice, as parameters and as fields.
    fn check_query(&mut self, body: &Value) {
        let mut checked = Query::default();
        for (key, value) in std::mem::take(&mut self.query.0) {
            let is_repeated = checked.0.iter().any(|(earlier, _)| *earlier == key);
            if is_repeated && !REPEATED_PARAMETERS.contains(&key.as_str()) && !self.route.takes("*")
            {
                continue;
            }
            if !self.route.takes(&key) {
                if body.get(&key).is_some() || UNSET_VALUES.contains(&value.as_str()) {
                    continue;
                }
                self.needs.push(Need::unknown(key.as_str()));
            }
            checked.0.push((key, value));
        }
        self.query = checked;
    }

    fn without_parameters(&self, mut body: Value) -> Value {
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|key, _| !self.route.takes(key));
        }
        body
    }

    /// Without the API's version.
    pub fn path(&self) -> String {
        match self.route.handler {
            Handler::Unknown => self.name.clone(),
            _ => self.route.path_for(&self.name),
        }
    }

    /// What it is about, such as `containers`.
    pub fn resource(&self) -> String {
        self.path().split('/').nth(1).unwrap_or_default().to_owned()
    }

    /// Whether it is a request of Podman's own API, whose answers have other fields.
    pub fn is_libpod(&self) -> bool {
        self.prefix.ends_with("/libpod")
    }

    /// The minor number of the API's version, if the client named one.
    pub fn minor_version(&self) -> Option<u32> {
        self.prefix.strip_prefix("/v1.")?.parse().ok()
    }

    /// The head that the engine gets, without the headers that describe a body.
    pub fn head_for_engine(&self) -> RequestHead {
        let target = self.query.after(&format!("{}{}", self.prefix, self.path()));
        let mut head = RequestHead::new(&self.method, &target);
        let is_passed = |(name, _): &&(String, String)| {
            PASSED_HEADERS.iter().any(|start| name.to_ascii_lowercase().starts_with(start))
        };
        head.headers.0.extend(self.headers.0.iter().filter(is_passed).cloned());
        head.headers.remove("Accept-Encoding");
        if let Some(protocol) = self.headers.get("Upgrade").filter(|_| self.may_be_taken_over()) {
            head.headers.set("Connection", "Upgrade");
            head.headers.set("Upgrade", protocol);
        }
        head
    }

    /// Whether the engine may turn the connection into a raw stream.
    pub fn may_be_taken_over(&self) -> bool {
        use Handler::{BuildControl, BuildSession, Output, StartExec, Unknown};
        self.method == "POST"
            && matches!(
                self.route.handler,
                Output | StartExec | BuildControl | BuildSession | Unknown
            )
    }

    /// What request rules see.
    pub fn to_json(&self) -> Value {
        json!({
            "protocol": "docker",
            "method": self.method,
            "path": self.path(),
            "query": self.query.to_json(),
            "body": self.body,
            "verb": self.route.verb,
            "resource": self.resource(),
            "name": self.name,
        })
    }
}

/// The path's prefix, its route, and the name in it.
fn find_route(method: &str, path: &str) -> (String, Route, String) {
    let (version, rest) = split_version(path);
    let (dialect, inner) = match rest.strip_prefix("/libpod") {
        Some(inner) => ("/libpod", inner),
        None => ("", rest),
    };
    let decoded = percent_decode_str(inner).decode_utf8_lossy();
    // Podman's own requests have other fields, but those that only read are alike.
    let is_alike = |route: &Route| {
        dialect.is_empty()
            || method != "POST"
                && matches!(route.handler, Handler::Read | Handler::Inspect | Handler::Events)
    };
    match Route::find(method, decoded.trim_end_matches('/')).filter(|(route, _)| is_alike(route)) {
        Some((route, name)) => (format!("{version}{dialect}"), route, name.to_owned()),
        None => (version.to_owned(), UNKNOWN, rest.to_owned()),
    }
}

fn split_version(path: &str) -> (&str, &str) {
    let Some(rest) = path.strip_prefix("/v") else { return ("", path) };
    let length = rest.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count();
    if rest.starts_with(|first: char| first.is_ascii_digit()) && rest[length..].starts_with('/') {
        path.split_at("/v".len() + length)
    } else {
        ("", path)
    }
}
