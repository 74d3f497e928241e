//! What request rules are told about a call to an MCP server's tool.

use std::sync::Arc;

use reins_mcp::Call;
use reins_model::ToolHint;

use crate::authorizer::Ruling;
use crate::rego::Rules;

/// The request rules, for tool calls, which need not pass the proxy.
pub struct ToolRules(pub(crate) Option<Arc<Rules>>);

impl ToolRules {
    /// What the rules say about a call to a tool of this MCP server.
    pub fn rule_on(&self, server: &str, call: &Call) -> Option<Ruling> {
        self.0.as_ref()?.rule_on(&serde_json::json!({
            "protocol": "mcp",
            "server": server,
            "tool": call.tool,
            "arguments": call.arguments,
            "destructive": call.hint != ToolHint::Ordinary,
        }))
    }
}
