//! Reads the entries of MCP servers in the agent's settings.

use reins_model::HostPort;
use reins_policy::{McpServer, Policy};
use serde_json::Value;

/// The servers that reins can give their tokens: it sees them start, or decrypts their requests.
pub fn served(policy: &Policy) -> impl Iterator<Item = &McpServer> {
    policy.mcp_servers.iter().filter(|server| match host_of(server) {
        Some(host) => !policy.is_tunnelled(&host.endpoint()),
        None => !server.command().is_empty() && !policy.settings.vm,
    })
}

/// The host of a remote server.
pub fn host_of(server: &McpServer) -> Option<HostPort> {
    let url = ["httpUrl", "url"].iter().find_map(|key| server.entry.get(key)?.as_str())?;
    // What follows may hold a variable, which is no valid part of a URL.
    let (scheme, rest) = url.split_once("://")?;
    HostPort::from_url(&format!("{scheme}://{}", rest.split(['/', '?']).next()?))
}

pub fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(fields) => fields.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

/// The words of a value that could name a variable, in whichever way the agent refers to one.
pub fn words(value: &str) -> impl Iterator<Item = &str> {
    value.split(|next: char| !next.is_ascii_alphanumeric() && next != '_')
}

pub fn names_variable(server: &McpServer, name: &str) -> bool {
    strings_in(&server.entry).into_iter().flat_map(words).any(|word| word == name)
}

pub fn holds(server: &McpServer, secret: &str) -> bool {
    strings_in(&server.entry).iter().any(|text| text.contains(secret))
}
