//! Keeps an agent from having the editor run a command for its login.

use reins_jsonrpc::Message;
use serde_json::Value;

/// Where a response can list the ways to log in.
const LISTS: [&str; 2] = ["/result/authMethods", "/error/data/authMethods"];
/// The members that say what to run.
const COMMAND_KEYS: [&str; 3] = ["command", "args", "env"];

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
