//! A session's `mcpServers`, to and from the form that agents' settings have.

use serde_json::{Map, Value};

use crate::text::{self, items};

/// The members that are the same in both forms.
const PLAIN: [&str; 3] = ["command", "args", "url"];
/// Those that are a list of `{name, value}` here, and a map in settings.
const PAIRED: [&str; 2] = ["env", "headers"];

/// The servers that the agent starts or connects to, by name.
pub fn as_settings(servers: &Value) -> Map<String, Value> {
    let mut settings = Map::new();
    for (server, name) in items(servers).iter().zip(distinct_names(servers)) {
        let mut entry = Map::new();
        for key in PLAIN {
            entry.extend(server.get(key).map(|value| (key.to_owned(), value.clone())));
        }
        for key in PAIRED.into_iter().filter(|key| server.get(key).is_some()) {
            let pair = |pair: &Value| (text::of(&pair["name"]).to_owned(), pair["value"].clone());
            entry.insert(key.into(), items(&server[key]).iter().map(pair).collect());
        }
        if !entry.is_empty() {
            settings.insert(name, entry.into());
        }
    }
    settings
}

/// Gives each server the values that it has in `masked`. One that is not there gets nulls.
pub fn mask(servers: &mut Value, masked: &Map<String, Value>) {
    let names = distinct_names(servers);
    for (server, name) in servers.as_array_mut().into_iter().flatten().zip(names) {
        let entry = masked.get(&name).unwrap_or(&Value::Null);
        for key in PLAIN {
            if let Some(value) = server.get_mut(key) {
                *value = entry[key].clone();
            }
        }
        for key in PAIRED {
            for pair in server.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten() {
                let masked = entry[key][text::of(&pair["name"])].clone();
                if let Some(value) = pair.get_mut("value") {
                    *value = masked;
                }
            }
        }
    }
}

/// A list can give two servers one name, where a map cannot.
fn distinct_names(servers: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for server in items(servers) {
        let mut name = text::of(&server["name"]).to_owned();
        while names.contains(&name) {
            name.push('+');
        }
        names.push(name);
    }
    names
}
