//! Masks the secrets that an editor sends its agent after the run has started.

use reins_control::embedding::Secrets;
use reins_policy::McpServer;
use reins_secrets::Owner;
use serde_json::{Map, Value};

use super::entries::served;
use super::inline::hide_servers;
use super::keeper::AgentLogin;
use crate::support::MaskSecrets;

/// What messages call a key that came from the editor.
const KEY_NAME: &str = "apiKey";

impl MaskSecrets for AgentLogin {
    fn mask(&self, secrets: Secrets) -> Secrets {
        Secrets {
            servers: self.add_servers(secrets.servers),
            api_key: secrets.api_key.map(|key| self.add_key(key)),
        }
    }
}

impl AgentLogin {
    fn add_servers(&self, servers: Map<String, Value>) -> Map<String, Value> {
        let policy = &self.run.policy;
        for server in McpServer::of_editor(&servers, &policy.places) {
            policy.mcp_servers.add(server);
        }
        if !self.is_active() {
            return servers;
        }
        let mut vault = self.vault.lock();
        for server in served(policy).filter(|server| servers.contains_key(&server.name)) {
            vault.add_server(&server.name);
        }
        hide_servers(&mut vault, policy, &servers)
    }

    fn add_key(&self, key: String) -> String {
        // Without a profile, reins does not know at which hosts the key may become real.
        let knows_hosts = !self.run.policy.profile.login.variables.is_empty();
        // The agent may save the key, and only a masked file gets the real one back.
        let can_save = !self.files.read().is_empty();
        let mut vault = self.vault.lock();
        if self.is_active() && knows_hosts && can_save {
            return vault.hide_variable(KEY_NAME, Owner::Agent, key.trim()).unwrap_or(key);
        }
        vault.add_given(&key);
        key
    }
}
