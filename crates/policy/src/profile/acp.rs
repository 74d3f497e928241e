//! The key `acp` of a profile.

use std::collections::BTreeMap;

use serde::Deserialize;

/// How an agent speaks the Agent Client Protocol.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Acp {
    /// The program that speaks it for the agent.
    pub(super) adapter: Option<String>,
    /// The npm package to take that from, if it is not installed.
    pub(super) package: Option<String>,
    /// The arguments that make the agent or its adapter speak it.
    pub(super) arguments: Vec<String>,
    /// Variables to set, unless the user has set them.
    pub(super) environment: BTreeMap<String, String>,
    /// More housekeeping, which it does only for an editor.
    pub(super) declined: Vec<String>,
    /// For each session mode in which the agent asks by itself, the one in which it does not.
    pub modes: BTreeMap<String, String>,
    /// Whether reins approves the agent's own permission requests, since it has no such mode.
    pub auto_approve: bool,
}
