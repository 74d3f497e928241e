//! The MCP servers that a run knows of.

use parking_lot::RwLock;

use super::mcp_servers::McpServer;

/// Those of the agent's settings, and those that its editor names later.
pub struct ServerList {
    at_start: Vec<McpServer>,
    /// Never freed, so that readers need not hold the lock. Only an editor adds to them.
    added: RwLock<Vec<&'static McpServer>>,
}

impl ServerList {
    pub(crate) fn new(at_start: Vec<McpServer>) -> Self {
        Self { at_start, added: RwLock::default() }
    }

    /// The one that was added last comes first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &McpServer> {
        let added: Vec<&McpServer> = self.added.read().clone();
        added.into_iter().rev().chain(&self.at_start)
    }

    /// Adds a server, unless it is there already.
    pub fn add(&self, server: McpServer) {
        if !self.iter().any(|known| known.name == server.name && known.entry == server.entry) {
            self.added.write().push(Box::leak(Box::new(server)));
        }
    }
}
