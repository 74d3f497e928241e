//! The requests that reins itself makes of an engine.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::address::Address;
use crate::decode::json::text;
use crate::decode::{Query, is_plain_name};
use crate::failure::{Failure, Result};
use crate::http::{Body, Headers, RequestHead, ResponseHead, read_whole};

const MAX_REPLY_MIB: u64 = 64;
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Client {
    address: Address,
    has_connected: Arc<AtomicBool>,
}

/// A whole response.
pub struct Reply {
    pub head: ResponseHead,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn of_json(status: u16, value: &Value) -> Self {
        let mut headers = Headers::default();
        headers.set("Content-Type", "application/json");
        Self { head: ResponseHead { status, headers }, body: format!("{value}\n").into_bytes() }
    }

    pub fn read(head: ResponseHead, from: impl BufRead) -> io::Result<Self> {
        let body = read_whole(Body::new(from, &head.headers)?, MAX_REPLY_MIB)?;
        Ok(Self { head, body })
    }

    pub fn is_success(&self) -> bool {
        self.head.status < 400
    }

    /// The last value, since some requests report their progress first. Null if there is none.
    pub fn json(&self) -> Value {
        let values = serde_json::Deserializer::from_slice(&self.body).into_iter();
        values.map_while(|value| value.ok()).last().unwrap_or_default()
    }

    fn into_json(self) -> Result<Value> {
        let value = self.json();
        if self.is_success() {
            return Ok(value);
        }
        let message = match text(&value["message"]) {
            "" => String::from_utf8_lossy(&self.body).trim().to_owned(),
            message => message.to_owned(),
        };
        Err(Failure::Engine { status: self.head.status, message })
    }
}

impl Client {
    pub fn new(address: Address) -> Self {
        Self { address, has_connected: Arc::default() }
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        let socket = self.address.connect().map_err(|error| {
            let place = self.address.endpoint();
            io::Error::other(format!("cannot connect to the engine at {place}: {error}"))
        })?;
        self.has_connected.store(true, Ordering::SeqCst);
        Ok(socket)
    }

    pub fn has_connected(&self) -> bool {
        self.has_connected.load(Ordering::SeqCst)
    }

    pub fn get(&self, target: &str) -> Result<Value> {
        self.call("GET", target, None, Some(TIMEOUT))
    }

    pub fn post(&self, target: &str) -> Result<Value> {
        self.call("POST", target, None, Some(TIMEOUT))
    }

    pub fn post_json(&self, target: &str, body: &Value) -> Result<Value> {
        let body = ("application/json", body.to_string().into_bytes());
        self.call("POST", target, Some(body), Some(TIMEOUT))
    }

    pub fn post_archive(&self, target: &str, archive: Vec<u8>) -> Result<Value> {
        self.call("POST", target, Some(("application/x-tar", archive)), Some(TIMEOUT))
    }

    pub fn delete(&self, target: &str) -> Result<Value> {
        self.call("DELETE", target, None, Some(TIMEOUT))
    }

    /// One header of the answer to a `HEAD`. It is empty if there is none.
    pub fn header(&self, target: &str, name: &str) -> Result<String> {
        let socket = &self.connect()?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        RequestHead::new("HEAD", target).write(socket)?;
        let ResponseHead { status, headers } = ResponseHead::read(&mut BufReader::new(socket))?;
        if status >= 400 {
            return Err(Failure::Engine { status, message: format!("HEAD {target} has failed") });
        }
        Ok(headers.get(name).unwrap_or_default().to_owned())
    }

    /// Returns once the container has stopped, with its exit status.
    pub fn wait(&self, id: &str) -> Result<Option<i64>> {
        Ok(self.call("POST", &format!("/containers/{id}/wait"), None, None)?["StatusCode"].as_i64())
    }

    /// `kind` is `containers`, `images`, `volumes` or `networks`. `name` may come from the run.
    pub fn inspect(&self, kind: &str, name: &str) -> Result<Value> {
        let name = name.trim_start_matches('/');
        if !is_plain_name(name) || kind != "images" && name.contains('/') {
            return Err(Failure::invalid(format!("`{name}` is not a name")));
        }
        let ending = if matches!(kind, "containers" | "images") { "/json" } else { "" };
        self.get(&format!("/{kind}/{name}{ending}"))
    }

    /// All of one kind that pass the filters.
    pub fn list(&self, kind: &str, filters: &Value) -> Result<Vec<Value>> {
        let query = Query::of(&[("all", "1"), ("filters", &filters.to_string())]);
        let ending = if matches!(kind, "containers" | "images") { "/json" } else { "" };
        let mut list = self.get(&query.after(&format!("/{kind}{ending}")))?;
        if list.is_object() {
            list = list["Volumes"].take();
        }
        Ok(serde_json::from_value(list).unwrap_or_default())
    }

    pub fn labelled(&self, kind: &str, label: &str, value: &str) -> Result<Vec<Value>> {
        let mut found = self.list(kind, &json!({"label": [format!("{label}={value}")]}))?;
        // These are about to be removed, so the engine's filter is not taken on trust.
        found.retain(|item| item["Labels"][label] == value);
        Ok(found)
    }

    fn call(
        &self,
        method: &str,
        target: &str,
        body: Option<(&str, Vec<u8>)>,
        timeout: Option<Duration>,
    ) -> Result<Value> {
        let mut socket = &self.connect()?;
        socket.set_read_timeout(timeout)?;
        let mut head = RequestHead::new(method, target);
        let (content_type, bytes) = body.unwrap_or(("text/plain", Vec::new()));
        head.headers.set("Content-Type", content_type);
        head.headers.set("Content-Length", bytes.len());
        head.write(socket)?;
        socket.write_all(&bytes)?;
        let mut from = BufReader::new(socket);
        Reply::read(ResponseHead::read(&mut from)?, from)?.into_json()
    }
}
