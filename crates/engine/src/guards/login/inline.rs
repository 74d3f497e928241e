//! Masks MCP servers that are in no file: those in the agent's arguments, and its editor's.

use std::ffi::OsString;

use reins_policy::{McpServer, Policy};
use reins_secrets::Vault;
use serde_json::{Map, Value, json};

/// An entry that cannot be masked is left out, and so never reaches the agent.
pub fn hide_servers(
    vault: &mut Vault,
    policy: &Policy,
    servers: &Map<String, Value>,
) -> Map<String, Value> {
    let file = McpServer::editors_file(&policy.places);
    let hide = |(name, entry): (&String, &Value)| {
        let settings = json!({"mcpServers": {name: entry}}).to_string();
        let masked = vault.hide(&file, settings.as_bytes(), &|text| policy.secret_spans(text));
        let mut masked: Value = serde_json::from_slice(&masked.ok()?).ok()?;
        Some((name.clone(), masked["mcpServers"][name].take()))
    };
    servers.iter().filter_map(hide).collect()
}

/// The masked form of the JSON that `--mcp-config` takes. `None` for an argument with no secret.
pub fn hide_argument(vault: &mut Vault, policy: &Policy, argument: &OsString) -> Option<OsString> {
    let argument = argument.to_str()?;
    let (flag, json) = argument.split_at(argument.find('{')?);
    let mut config: Value = serde_json::from_str(json).ok()?;
    let servers = config.get_mut("mcpServers")?.as_object_mut()?;
    let masked = hide_servers(vault, policy, servers);
    if masked == *servers {
        return None;
    }
    *servers = masked;
    Some(format!("{flag}{config}").into())
}
