//! Lets a run empty the database servers that it started.
//!
//! Which server a command such as `dropdb` will reach depends on its arguments, variables and
//! settings. So once the run has a server, such a command starts unasked, and is judged when it
//! connects to anything else. The same goes for a server whose statements the proxy judges: it can
//! tell what the run created there, and which databases are disposable.

use std::sync::Arc;

use reins_model::{Action, Endpoint, Evidence, Peer, Transport, wildcard};

use super::filters::DEFERRED;
use super::judgement::Judgement;
use crate::Policy;
use crate::command::{caller_names, program_list};
use crate::state::insert_bounded;
use crate::state::servers::Deferred;

const MAX_DEFERRED: usize = 256;

fn address_of(endpoint: &Endpoint<'_>) -> String {
    match endpoint {
        Endpoint::Inet { address, .. } => address.port().to_string(),
        socket => socket.to_string(),
    }
}

impl Policy {
    /// The command to judge along with a connection, if its caller is under a deferred one.
    pub(crate) fn deferred_command(
        &self,
        to: &Endpoint<'_>,
        peer: Peer,
        evidence: &dyn Evidence,
    ) -> Option<Arc<Deferred>> {
        let deferred = {
            let servers = &self.state.read().own_servers;
            if servers.deferred.is_empty()
                || peer == Peer::Run && servers.addresses.contains(&address_of(to))
            {
                return None;
            }
            servers.deferred.clone()
        };
        let is_datagram = matches!(to, Endpoint::Inet { transport: Transport::Udp, .. });
        if is_datagram
            || peer == Peer::Outside && self.judges_statements_to(to)
            || self.is_bypassed(to)
            || self.destinations.find("harmless", to).is_some()
        {
            return None;
        }
        let lineage = evidence.lineage();
        deferred.into_iter().rfind(|command| lineage.contains(&command.process))
    }

    /// Notes whether a port on loopback leads to one of the run's containers.
    pub fn observe_container_port(&self, port: u16, is_own: bool) {
        let addresses = &mut self.state.write().own_servers.addresses;
        if is_own {
            insert_bounded(addresses, port.to_string());
        } else {
            addresses.remove(&port.to_string());
        }
    }

    /// Notes that a statement to a database server has passed through the proxy.
    pub fn observe_statement(&self, to: &Endpoint<'_>) {
        insert_bounded(&mut self.state.write().own_servers.inspected, to.to_string());
    }

    fn judges_statements_to(&self, to: &Endpoint<'_>) -> bool {
        let has_been_seen = self.state.read().own_servers.inspected.contains(&to.to_string());
        (has_been_seen || self.rules.has_disposable_database(Some(to))) && !self.is_tunnelled(to)
    }

    /// Notes a server, a deferred command, or that a person let one go on.
    pub(crate) fn observe_servers(
        &self,
        action: &Action<'_>,
        judgement: &Judgement,
        evidence: &dyn Evidence,
    ) {
        let has_reason = |is_wanted: &dyn Fn(&str) -> bool| {
            judgement
                .reasons
                .iter()
                .any(|reason| reason.source == "destructive" && is_wanted(&reason.text))
        };
        match *action {
            Action::Listen { on: Endpoint::Inet { transport: Transport::Udp, .. } } => {}
            Action::Listen { on } => {
                let is_server = |name: &String| {
                    program_list("server").iter().any(|server| wildcard(server, name))
                };
                let is_server = caller_names(evidence).iter().any(is_server);
                let addresses = &mut self.state.write().own_servers.addresses;
                if is_server {
                    insert_bounded(addresses, address_of(&on));
                } else {
                    addresses.remove(&address_of(&on));
                }
            }
            Action::Exec { program, named, argv, cwd } if has_reason(&|text| text == DEFERRED) => {
                let Some(&process) = evidence.lineage().first() else { return };
                let command = Deferred {
                    process,
                    program: program.into(),
                    named: named.into(),
                    argv: argv.into(),
                    cwd: cwd.into(),
                };
                let deferred = &mut self.state.write().own_servers.deferred;
                if deferred.len() >= MAX_DEFERRED {
                    deferred.remove(0);
                }
                deferred.push(Arc::new(command));
            }
            Action::Connect { .. } if has_reason(&|_| true) => {
                let lineage = evidence.lineage();
                self.state
                    .write()
                    .own_servers
                    .deferred
                    .retain(|command| !lineage.contains(&command.process));
            }
            _ => {}
        }
    }
}
