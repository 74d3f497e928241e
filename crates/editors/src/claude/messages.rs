//! The messages that reins itself writes in Claude Code's `stream-json`.

use reins_jsonrpc::Message;
use reins_model::{Response, Scope};
use serde_json::{Value, json};

use crate::commands::COMMANDS;
use crate::questions::Shown;
use crate::text::{self, items};

/// The tool that a question seems to come from.
const TOOL: &str = "reins";

/// The extension offers to remember an answer only if the request suggests a rule for that.
pub fn ask(shown: &Shown) -> Message {
    let for_session = json!({
        "type": "addRules",
        "rules": [{"toolName": TOOL, "ruleContent": shown.question.title()}],
        "behavior": "allow",
        "destination": "session",
    });
    let request = json!({
        "subtype": "can_use_tool",
        "tool_name": TOOL,
        "tool_use_id": shown.key,
        "title": shown.title(),
        "description": shown.details(),
        "input": {"question": shown.title(), "why": Vec::from_iter(shown.details().lines())},
        "permission_suggestions": [for_session],
        "requires_user_interaction": true,
    });
    Message::new(json!({"type": "control_request", "request_id": shown.key, "request": request}))
}

/// The answer in the `response` of a control response.
pub fn answer_in(response: &Value) -> Response {
    let result = &response["response"];
    if response["subtype"] != "success" || result["behavior"] != "allow" {
        Response::deny().with_message(text::of(&result["message"]))
    } else if items(&result["updatedPermissions"]).is_empty() {
        Response::allow()
    } else {
        Response::allow().lasting(Scope::Run)
    }
}

pub fn withdraw(shown: &Shown) -> Message {
    Message::new(json!({"type": "control_cancel_request", "request_id": shown.key}))
}

pub fn control_error(request_id: &Value, why: &str) -> Message {
    let response = json!({"subtype": "error", "request_id": request_id, "error": why});
    Message::new(json!({"type": "control_response", "response": response}))
}

/// The entries for the list of commands, in the response to `initialize`.
pub fn commands() -> impl Iterator<Item = Value> {
    COMMANDS.iter().map(|each| {
        json!({"name": each.name, "description": each.description, "argumentHint": each.hint})
    })
}

pub fn note(session: &str, line: &str) -> Message {
    let content = text::title(&format!("reins: {line}"));
    let note = json!({"type": "system", "subtype": "informational", "level": "warning", "content": content});
    in_session(session, note)
}

/// A reply that no model wrote, in the form that Claude Code gives its own commands' output.
pub fn reply(session: &str, markdown: &str) -> Message {
    let message = json!({
        "id": uuid(),
        "type": "message",
        "role": "assistant",
        "model": "<synthetic>",
        "content": [{"type": "text", "text": markdown}],
        "stop_reason": "stop_sequence",
        "stop_sequence": "",
        "usage": no_usage(),
    });
    in_session(
        session,
        json!({"type": "assistant", "message": message, "parent_tool_use_id": null}),
    )
}

/// Ends a turn, with its text or its error.
pub fn result(session: &str, outcome: Result<&str, &str>) -> Message {
    let mut result = json!({
        "type": "result",
        "is_error": outcome.is_err(),
        "duration_ms": 0,
        "duration_api_ms": 0,
        "num_turns": 0,
        "stop_reason": null,
        "total_cost_usd": 0,
        "usage": no_usage(),
        "modelUsage": {},
        "permission_denials": [],
    });
    match outcome {
        Ok(text) => {
            result["subtype"] = "success".into();
            result["result"] = text.into();
        }
        Err(why) => {
            result["subtype"] = "error_during_execution".into();
            result["errors"] = json!([why]);
        }
    }
    in_session(session, result)
}

fn in_session(session: &str, mut message: Value) -> Message {
    message["session_id"] = session.into();
    message["uuid"] = uuid().into();
    Message::new(message)
}

fn no_usage() -> Value {
    json!({
        "input_tokens": 0,
        "output_tokens": 0,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
    })
}

fn uuid() -> String {
    let digits = reins_audit::random_hex::<15>().unwrap_or_else(|_| "0".repeat(30));
    let [a, b, c, d, e] = [0..8, 8..12, 12..15, 15..18, 18..30].map(|part| &digits[part]);
    format!("{a}-{b}-4{c}-8{d}-{e}")
}
