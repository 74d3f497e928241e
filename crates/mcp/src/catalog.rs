//! What a server has said about its tools.

use std::collections::HashMap;

use parking_lot::Mutex;
use reins_jsonrpc::{Invalid, Message, parse};
use reins_model::ToolHint;
use serde_json::Value;

/// Any further tool counts as unlisted.
const MAX_TOOLS: usize = 10_000;
const MAX_NAME_BYTES: usize = 1024;

/// The tools of one server, from the lists that it has sent to anyone.
#[derive(Default)]
pub struct Catalog(Mutex<HashMap<String, ToolHint>>);

impl Catalog {
    /// What the server has said about a tool.
    pub fn hint(&self, tool: &str) -> ToolHint {
        self.0.lock().get(tool).copied().unwrap_or(ToolHint::Unlisted)
    }

    /// Reads what the server has sent: one message, or an array of them.
    pub fn learn_from(&self, json: &[u8]) {
        for message in messages_in(json).into_iter().flatten() {
            self.learn(&message);
        }
    }

    pub(crate) fn learn(&self, message: &Message) {
        let mut hints = self.0.lock();
        if message.method() == "notifications/tools/list_changed" {
            hints.clear();
        }
        for tool in message.value()["result"]["tools"].as_array().into_iter().flatten() {
            if let Some(name) = tool["name"].as_str()
                && name.len() <= MAX_NAME_BYTES
                && (hints.len() < MAX_TOOLS || hints.contains_key(name))
            {
                hints.insert(name.to_owned(), hint_in(&tool["annotations"]));
            }
        }
    }
}

/// The protocol gives `destructiveHint` a meaning only for a tool that is not read-only.
fn hint_in(annotations: &Value) -> ToolHint {
    if annotations["destructiveHint"] == true && annotations["readOnlyHint"] != true {
        ToolHint::Destructive
    } else {
        ToolHint::Ordinary
    }
}

/// The messages of a server's line, event or body.
pub(crate) fn messages_in(json: &[u8]) -> Result<Vec<Message>, Invalid> {
    match serde_json::from_slice::<Vec<Value>>(json) {
        Ok(items) if items.iter().all(Value::is_object) => {
            Ok(items.into_iter().map(Message::new).collect())
        }
        _ => parse(json).map(|message| vec![message]),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_tool_that_is_marked_and_not_read_only_is_destructive() {
        for (annotations, expected) in [
            (json!(null), ToolHint::Ordinary),
            (json!({"readOnlyHint": false}), ToolHint::Ordinary),
            (json!({"destructiveHint": true}), ToolHint::Destructive),
            (json!({"destructiveHint": true, "readOnlyHint": true}), ToolHint::Ordinary),
        ] {
            assert_eq!(hint_in(&annotations), expected, "{annotations}");
        }
    }
}
