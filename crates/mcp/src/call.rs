//! One `tools/call`.

use reins_jsonrpc::Message;
use reins_model::ToolHint;
use serde_json::{Value, json};

pub(crate) const CALL: &str = "tools/call";

/// One `tools/call`, to a server that its holder knows.
#[derive(Clone, Debug)]
pub struct Call {
    /// The tool's name.
    pub tool: String,
    /// Its arguments.
    pub arguments: Value,
    /// What its server says about the tool.
    pub hint: ToolHint,
    /// All the text that it sends, without JSON's escapes.
    pub content: String,
}

impl Call {
    /// From the `params` of a request.
    pub fn new(params: &Value, hint: ToolHint) -> Self {
        let arguments = params.get("arguments").filter(|arguments| !arguments.is_null());
        let mut content = String::new();
        write_text(params, &mut content);
        Self {
            tool: params["name"].as_str().unwrap_or_default().to_owned(),
            arguments: arguments.cloned().unwrap_or_else(|| json!({})),
            hint,
            content,
        }
    }
}

/// A line for each value, with its name, since a name can be what shows a value to be a secret.
fn write_text(value: &Value, out: &mut String) {
    match value {
        Value::Object(members) => {
            for (name, member) in members {
                out.extend([name, ": "]);
                write_text(member, out);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| write_text(item, out)),
        Value::String(text) => out.extend([text, "\n"]),
        other => out.extend([&other.to_string(), "\n"]),
    }
}

/// Why a server could take a call for another than the one that is judged.
pub(crate) fn flaw_in(call: &Message) -> Option<&'static str> {
    let params = call.params();
    if !params["name"].is_string() {
        return Some("a tool call must name its tool");
    }
    // Go's decoder ignores the case of keys, by Unicode's rules.
    let is_respelled = |key: &String| {
        let folded = key.to_uppercase().to_lowercase();
        folded != *key && ["name", "arguments"].contains(&folded.as_str())
    };
    let is_ambiguous = params.as_object()?.keys().any(is_respelled);
    is_ambiguous.then_some("`name` and `arguments` must be in lower case")
}
