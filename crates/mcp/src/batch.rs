//! What a client sends at once: one message, or an array of them.

use reins_jsonrpc::{Kind, Message, code, parse};
use reins_model::ToolHint;
use serde_json::{Value, json};

use crate::call::{CALL, flaw_in};
use crate::{Call, Catalog, Refusal};

/// One message, or an array of them, which the server will read as reins did.
#[derive(Clone, Debug)]
pub struct Batch {
    messages: Vec<Message>,
    is_array: bool,
}

impl Batch {
    /// Reads a line or the body of a request. An error is the JSON to send back.
    pub fn parse(bytes: &[u8]) -> Result<Self, Vec<u8>> {
        let batch = match serde_json::from_slice::<Vec<Value>>(bytes) {
            Ok(items) if !items.is_empty() => Self::of_items(&items)?,
            _ => match parse(bytes) {
                Ok(message) => Self { messages: vec![message], is_array: false },
                Err(invalid) => return Err(invalid.to_error().bytes().into_owned()),
            },
        };
        let Some(flaw) = batch.call_messages().find_map(flaw_in) else { return Ok(batch) };
        let text = format!("reins: {flaw}");
        let without_id =
            || Message::error(&Value::Null, code::INVALID_PARAMS, &text).bytes().into();
        Err(batch.failed(code::INVALID_PARAMS, &text).unwrap_or_else(without_id))
    }

    fn of_items(items: &[Value]) -> Result<Self, Vec<u8>> {
        let parsed = items.iter().map(|item| parse(item.to_string().as_bytes()));
        match parsed.collect() {
            Ok(messages) => Ok(Self { messages, is_array: true }),
            Err(invalid) => {
                let text = format!("reins: none of this batch was sent, because {invalid}");
                let error =
                    |item: &Value| Message::error(&item["id"], code::INVALID_REQUEST, &text);
                Err(as_array(&Vec::from_iter(items.iter().map(error))))
            }
        }
    }

    /// The JSON to pass on, in one line.
    pub fn bytes(&self) -> Vec<u8> {
        self.encode(&self.messages)
    }

    fn encode(&self, messages: &[Message]) -> Vec<u8> {
        match messages {
            [only] if !self.is_array => only.bytes().into_owned(),
            _ => as_array(messages),
        }
    }

    fn call_messages(&self) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(|message| message.method() == CALL)
    }

    /// Its tool calls, also those that want no reply.
    pub fn calls(&self, catalog: &Catalog) -> Vec<Call> {
        let call = |message: &Message| Call::new(message.params(), hint_for(message, catalog));
        self.call_messages().map(call).collect()
    }

    /// The first call to a tool that is not in the catalog.
    pub fn unlisted_call(&self, catalog: &Catalog) -> Option<&Message> {
        self.call_messages().find(|call| hint_for(call, catalog) == ToolHint::Unlisted)
    }

    /// Whether it holds tool calls and nothing else.
    pub fn has_only_calls(&self) -> bool {
        self.call_messages().count() == self.messages.len()
    }

    /// Whether a message has this method.
    pub fn has_method(&self, method: &str) -> bool {
        self.messages.iter().any(|message| message.method() == method)
    }

    /// Whether it only answers the server's own requests.
    pub(crate) fn has_only_responses(&self) -> bool {
        self.messages.iter().all(|message| message.kind() == Kind::Response)
    }

    /// The ids of its requests.
    pub fn request_ids(&self) -> impl Iterator<Item = &Value> {
        self.messages.iter().filter(|message| message.kind() == Kind::Request).map(Message::id)
    }

    /// The ids of the earlier requests that it withdraws.
    pub fn cancelled_ids(&self) -> impl Iterator<Item = &Value> {
        let is_cancellation = |message: &&Message| message.method() == "notifications/cancelled";
        self.messages.iter().filter(is_cancellation).map(|message| &message.params()["requestId"])
    }

    /// An error for each request. `None` if there is no request.
    pub fn failed(&self, code: i64, text: &str) -> Option<Vec<u8>> {
        self.reply(self.request_ids().map(|id| Message::error(id, code, text)).collect())
    }

    /// The reply in place of the server's. A refused call gets a result, which clients show the model.
    pub fn refused(&self, refusal: &Refusal) -> Option<Vec<u8>> {
        let refused = self.call_messages().nth(refusal.index).map(Message::id);
        let reply = |id: &Value| {
            if Some(id) != refused {
                let text = "reins: not sent, because a call in the same batch was refused";
                return Message::error(id, code::INTERNAL_ERROR, text);
            }
            let content = json!([{"type": "text", "text": refusal.text}]);
            Message::result(
                id,
                json!({"resultType": "complete", "content": content, "isError": true}),
            )
        };
        self.reply(self.request_ids().map(reply).collect())
    }

    fn reply(&self, replies: Vec<Message>) -> Option<Vec<u8>> {
        (!replies.is_empty()).then(|| self.encode(&replies))
    }
}

fn hint_for(call: &Message, catalog: &Catalog) -> ToolHint {
    catalog.hint(call.params()["name"].as_str().unwrap_or_default())
}

fn as_array(messages: &[Message]) -> Vec<u8> {
    let items = Vec::from_iter(messages.iter().map(Message::bytes));
    [b"[", items.join(&b',').as_slice(), b"]"].concat()
}
