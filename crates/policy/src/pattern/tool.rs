//! The tools of MCP servers.

use reins_model::{ToolCall, wildcard};

/// `SERVER/TOOL`, with wildcards.
#[derive(Clone, Debug)]
pub struct ToolPattern(String);

impl ToolPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.contains("://") {
            return Err("expected SERVER/TOOL, not a URL".into());
        }
        match text.split_once('/') {
            Some((server, tool)) if !server.is_empty() && !tool.is_empty() => Ok(Self(text.into())),
            None if text == "*" => Ok(Self(text.into())),
            _ => Err("expected SERVER/TOOL, such as github/merge_*; either may be `*`".into()),
        }
    }

    pub fn matches(&self, call: &ToolCall<'_>) -> bool {
        wildcard(&self.0, call.to_string())
    }
}
