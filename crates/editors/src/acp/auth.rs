//! Logins: the editor runs no command for one, and the key that it sends is masked.

use reins_jsonrpc::Message;
use serde_json::Value;

/// Where a response can list the ways to log in.
const LISTS: [&str; 2] = ["/result/authMethods", "/error/data/authMethods"];
/// The members that say what to run.
const COMMAND_KEYS: [&str; 3] = ["command", "args", "env"];
/// Where agents take a key in `authenticate`. The protocol itself has no place for one.
const API_KEYS: [&str; 2] = ["/params/_meta/api-key", "/params/_meta/api-key/apiKey"];

/// A key for a gateway stays as it is, since the run does not know that host as a model's.
pub fn api_key_in(request: &Message) -> Option<&'static str> {
    if request.method() != "authenticate" || !request.params()["_meta"]["gateway"].is_null() {
        return None;
    }
    API_KEYS.into_iter().find(|at| request.value().pointer(at).is_some_and(Value::is_string))
}

/// Takes the offer to run a login in a terminal out of the editor's capabilities.
pub fn withhold_terminal(capabilities: &mut Value) {
    for (at, key) in [("/auth", "terminal"), ("/_meta", "terminal-auth")] {
        if let Some(Value::Object(members)) = capabilities.pointer_mut(at) {
            members.remove(key);
        }
    }
}

/// Leaves only the methods that the agent carries out itself, through `authenticate`.
pub fn remove_commands(response: &mut Message) {
    for at in LISTS {
        if response.value().pointer(at).is_none() {
            continue;
        }
        let Some(list) = response.edit().pointer_mut(at) else { continue };
        let mut methods = list.as_array().cloned().unwrap_or_default();
        methods.retain(|method| method.get("type").is_none_or(|kind| kind == "agent"));
        methods.retain(|method| !names_a_command(method));
        *list = methods.into();
    }
}

fn names_a_command(value: &Value) -> bool {
    match value {
        Value::Object(members) => members
            .iter()
            .any(|(key, inner)| COMMAND_KEYS.contains(&key.as_str()) || names_a_command(inner)),
        Value::Array(items) => items.iter().any(names_a_command),
        _ => false,
    }
}
