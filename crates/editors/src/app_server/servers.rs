//! The MCP servers in a thread's `config`.
//!
//! Its keys may be dotted, so `mcp_servers`, `mcp_servers.docs` and `mcp_servers.docs.env.TOKEN` can
//! each say something about the server `docs`.

use serde_json::{Map, Value};

const LIST: &str = "mcp_servers";

/// The servers that `config` defines, by name. It may also adjust one of the user's own settings.
pub fn as_settings(config: &Value) -> Map<String, Value> {
    let mut list = Value::Null;
    for (key, value) in config.as_object().into_iter().flatten() {
        if let Some(path) = path_in_list(key) {
            *place_at(&mut list, &path) = value.clone();
        }
    }
    let Value::Object(mut servers) = list else { return Map::new() };
    servers.retain(|_, entry| entry["command"].is_string() || entry["url"].is_string());
    servers
}

/// Gives each of those servers the values that it has in `masked`. One that is not there gets nulls.
pub fn mask(config: &mut Value, masked: &Map<String, Value>) {
    let defined = as_settings(config);
    let masked_entry = |name: &str| masked.get(name).unwrap_or(&Value::Null);
    for (key, value) in config.as_object_mut().into_iter().flatten() {
        match path_in_list(key).as_deref() {
            Some([]) => {
                for (name, entry) in value.as_object_mut().into_iter().flatten() {
                    if defined.contains_key(name) {
                        *entry = masked_entry(name).clone();
                    }
                }
            }
            Some([name, rest @ ..]) if defined.contains_key(*name) => {
                *value = rest.iter().fold(masked_entry(name), |part, key| &part[key]).clone();
            }
            _ => {}
        }
    }
}

/// The names that follow `mcp_servers` in a dotted key. `None` for any other key.
fn path_in_list(key: &str) -> Option<Vec<&str>> {
    let mut names = key.split('.');
    (names.next() == Some(LIST)).then(|| names.collect())
}

/// Makes the tables on the way.
fn place_at<'a>(mut value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    for name in path {
        if !value.is_object() {
            *value = Map::new().into();
        }
        value = &mut value[name];
    }
    value
}
