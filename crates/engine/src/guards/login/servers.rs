//! Gives each MCP server its own tokens: those in its entry, and the variables that the entry names.

use std::ffi::OsString;

use reins_model::{Endpoint, Evidence, Role};
use reins_net::{Network, Origin};
use reins_policy::McpServer;
use reins_secrets::{Owner, Token};
use reins_supervisor::{Call, Swap};

use super::entries::{holds, host_of, names_variable, served};
use super::keeper::AgentLogin;
use crate::decide::origin_of;

impl AgentLogin {
    pub fn given_secrets(&self) -> Vec<Swap> {
        self.given.lock().clone()
    }

    /// The tokens for a program that is about to start. Two servers may have the same command.
    pub fn secrets_for(&self, argv: &[OsString], call: &Call<'_>) -> Vec<Swap> {
        if call.principal().role != Role::McpServer {
            return Vec::new();
        }
        let origin = origin_of(call);
        let mut swaps = Vec::new();
        for server in served(&self.run.policy).filter(|server| server.is_started_by(argv)) {
            // An answer is about the file that names the server.
            let to = Endpoint::Unix(&server.file);
            let tokens = self.tokens_of(server).into_iter();
            let allowed =
                tokens.filter(|token| self.permit_token(&origin, to, server, token).is_ok());
            swaps.extend(allowed.map(|Token { placeholder, real, .. }| Swap { placeholder, real }));
        }
        let mut given = self.given.lock();
        given.retain(|swap| !swaps.contains(swap));
        given.extend(swaps.clone());
        swaps
    }

    /// The remote servers at a host, with each of their tokens.
    pub(super) fn server_tokens_at(&self, to: Endpoint<'_>) -> Vec<(&McpServer, Token)> {
        let servers = served(&self.run.policy)
            .filter(|server| host_of(server).is_some_and(|host| host.is(&to)));
        servers
            .flat_map(|server| self.tokens_of(server).into_iter().map(move |token| (server, token)))
            .collect()
    }

    fn tokens_of(&self, server: &McpServer) -> Vec<Token> {
        let is_its = |token: &&Token| {
            let is_variable = !token.name.contains(char::is_lowercase)
                || token.place.is_none() && token.owner != Owner::Agent;
            holds(server, &token.real)
                || is_variable && !token.is_for_refresh() && names_variable(server, &token.name)
        };
        self.vault.lock().tokens().iter().filter(is_its).cloned().collect()
    }

    /// A project's settings may be a stranger's, and could name any variable.
    pub(super) fn permit_token(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        server: &McpServer,
        token: &Token,
    ) -> Result<(), String> {
        let is_users = self.covers(&server.file)
            || server.file.canonicalize().is_ok_and(|file| self.covers(&file));
        if is_users || holds(server, &token.real) {
            return Ok(());
        }
        let name = server.name.replace(|next: char| !next.is_alphanumeric(), "-");
        let usage = format!(
            "gives `{}` to the MCP server {name}, which only the project names",
            token.name
        );
        self.ask(origin, to, format!("mcp:{name}:{}", token.name), usage)
    }

    /// Lets commands use the variables that they have placeholders for, as those of a `.env` file.
    pub fn offer_variables(&self, network: &Network) {
        let policy = &self.run.policy;
        let tokens = self.vault.lock().tokens().to_vec();
        for token in tokens {
            let file = match (&token.owner, &token.place) {
                (Owner::Run, Some((file, _))) => Some(file),
                (Owner::Server(name), None) => {
                    served(policy).find(|server| server.name == *name).map(|server| &server.file)
                }
                _ => None,
            };
            if let Some(file) = file {
                network.add_credentials(
                    file,
                    token.as_credential(&|text| policy.secret_spans(text)).into_iter(),
                );
            }
        }
    }
}
