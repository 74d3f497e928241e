//! Tells the proxy where MCP servers are.

use std::sync::Arc;

use reins_mcp::Gate;
use reins_model::{Endpoint, Role};
use reins_net::{McpServers, Origin, RemoteServer};
use reins_policy::McpServer;

use super::gate::{ServerGate, Tools};

pub struct RemoteServers {
    tools: Arc<Tools>,
}

impl RemoteServers {
    pub fn new(tools: Arc<Tools>) -> Self {
        Self { tools }
    }
}

impl McpServers for RemoteServers {
    fn at_host(&self, to: Endpoint<'_>) -> Vec<RemoteServer> {
        let policy = &self.tools.run.policy;
        let if_there = |server: &McpServer| {
            let (host, path) = server.address(&policy.places)?;
            let is_there = host.is(&to) && !policy.is_under_tunnel(&host.endpoint());
            is_there.then(|| RemoteServer { name: server.name.clone(), path, is_editors: false })
        };
        policy.mcp_servers.iter().filter_map(if_there).collect()
    }

    fn in_editor(&self, has_header: &dyn Fn(&str) -> bool) -> Option<RemoteServer> {
        let editor = self.tools.run.policy.profile.editor_server.as_ref()?;
        let server = || RemoteServer { name: editor.name.clone(), path: None, is_editors: true };
        has_header(&editor.header).then(server)
    }

    fn may_be_editor(&self, origin: &Origin, to: Endpoint<'_>) -> bool {
        self.tools.run.policy.profile.editor_server.is_some()
            && origin.principal.role == Role::Agent
            && matches!(to, Endpoint::Inet { address, .. } if address.ip().is_loopback())
    }

    fn gate(&self, origin: &Origin, server: &RemoteServer) -> Arc<dyn Gate> {
        Arc::new(ServerGate {
            tools: self.tools.clone(),
            client: origin.clone(),
            server: server.name.clone(),
            is_editors: server.is_editors,
        })
    }
}
