//! A call to a tool of an MCP server.

use std::fmt;

/// One `tools/call`. It is shown as `SERVER/TOOL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ToolCall<'a> {
    /// The server's name in the agent's settings, or else its address.
    pub server: &'a str,
    /// The tool's name.
    pub tool: &'a str,
    /// What is known about the tool.
    pub hint: ToolHint,
    /// All the text that the call sends, without JSON's escapes.
    pub content: &'a str,
}

/// What is known about a tool before it is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolHint {
    /// Its server lists it, and does not mark it destructive.
    Ordinary,
    /// Its server marks it destructive.
    Destructive,
    /// Its server has not listed it.
    Unlisted,
    /// The user's editor carries it out, outside the run.
    RunsInEditor,
}

impl fmt::Display for ToolCall<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.server, self.tool)
    }
}
