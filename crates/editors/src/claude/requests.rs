//! The control requests that one side waits for a response to.

use std::collections::BTreeSet;

use reins_jsonrpc::Message;

use super::messages;
use crate::text;

/// Past these limits a request is still passed on, but is not followed.
const MAX_REQUESTS: usize = 10_000;
const MAX_ID_BYTES: usize = 1024;

#[derive(Default)]
pub struct OpenRequests(BTreeSet<String>);

impl OpenRequests {
    /// Call this with each message from the side that asks.
    pub fn on_sent(&mut self, message: &Message) {
        let id = text::of(&message.value()["request_id"]);
        match text::of(&message.value()["type"]) {
            "control_request" if self.0.len() < MAX_REQUESTS && id.len() <= MAX_ID_BYTES => {
                self.0.insert(id.to_owned());
            }
            "control_cancel_request" => {
                self.0.remove(id);
            }
            _ => {}
        }
    }

    /// Call this with each message for that side.
    pub fn on_received(&mut self, message: &Message) {
        if message.value()["type"] == "control_response" {
            self.0.remove(text::of(&message.value()["response"]["request_id"]));
        }
    }

    /// An error for each. A response that cannot be read does not say which request it was for.
    pub fn fail_all(&mut self, why: &str) -> Vec<Message> {
        let ids = std::mem::take(&mut self.0).into_iter();
        ids.map(|id| messages::control_error(&id.into(), why)).collect()
    }
}
