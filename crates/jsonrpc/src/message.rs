//! One message: a JSON object, and the bytes that it came as.

use std::borrow::Cow;
use std::io::{self, Write};

use serde_json::{Value, json};

/// The error codes that JSON-RPC defines.
pub mod code {
    /// The line is not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The JSON is not a request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The method is not available.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong.
    pub const INVALID_PARAMS: i64 = -32602;
    /// Anything else.
    pub const INTERNAL_ERROR: i64 = -32603;
}

/// What a message is, by the members that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A method and an id.
    Request,
    /// A method alone.
    Notification,
    /// An id alone.
    Response,
    /// Neither, as in protocols that are not JSON-RPC.
    Other,
}

impl Kind {
    pub(crate) fn of(value: &Value) -> Self {
        match (value.get("method").is_some(), value.get("id").is_some()) {
            (true, true) => Self::Request,
            (true, false) => Self::Notification,
            (false, true) => Self::Response,
            (false, false) => Self::Other,
        }
    }
}

/// A JSON object.
#[derive(Clone, Debug)]
pub struct Message {
    pub(crate) value: Value,
    /// Kept until the first edit, with its order of keys and its digits.
    pub(crate) original: Option<Vec<u8>>,
}

impl Message {
    /// A message with any members. `value` must be an object.
    pub fn new(value: Value) -> Self {
        Self { value, original: None }
    }

    /// A request.
    pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Self {
        Self::new(json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params}))
    }

    /// A notification.
    pub fn notification(method: &str, params: Value) -> Self {
        Self::new(json!({"jsonrpc": "2.0", "method": method, "params": params}))
    }

    /// A response that reports success.
    pub fn result(id: &Value, result: Value) -> Self {
        Self::new(json!({"jsonrpc": "2.0", "id": id, "result": result}))
    }

    /// A response that reports failure, with a [`code`].
    pub fn error(id: &Value, code: i64, text: &str) -> Self {
        Self::new(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}}))
    }

    /// Whether it is a request, a notification or a response.
    pub fn kind(&self) -> Kind {
        Kind::of(&self.value)
    }

    /// The id, or null.
    pub fn id(&self) -> &Value {
        &self.value["id"]
    }

    /// The method, or an empty string.
    pub fn method(&self) -> &str {
        self.value["method"].as_str().unwrap_or_default()
    }

    /// The parameters, or null.
    pub fn params(&self) -> &Value {
        &self.value["params"]
    }

    /// The whole object.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The whole object, to change. It will be encoded afresh.
    pub fn edit(&mut self) -> &mut Value {
        self.original = None;
        &mut self.value
    }

    /// The JSON, with no line ending.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        match &self.original {
            Some(original) => Cow::Borrowed(original),
            None => Cow::Owned(self.value.to_string().into_bytes()),
        }
    }

    /// Writes the message as one line, and flushes.
    pub fn write_to(&self, mut output: impl Write) -> io::Result<()> {
        output.write_all(&[&self.bytes(), b"\n".as_slice()].concat())?;
        output.flush()
    }
}
