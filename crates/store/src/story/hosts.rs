//! Counts connections by host, for every view.

use std::collections::BTreeMap;

use reins_model::{Record, RecordKind};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

const MAX_HOSTS: usize = 10_000;

/// The hosts and sockets that were connected to, by name.
#[derive(Clone, Debug, Default)]
pub struct Hosts(BTreeMap<String, Host>);

/// What came of the connections to one host.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Host {
    /// How many were let through, and are not known to have failed.
    pub reached: u64,
    /// How many were let through, and failed.
    pub failed: u64,
    /// How many were stopped.
    pub refused: u64,
    /// Why the last one failed.
    pub error: Option<String>,
}

impl Hosts {
    /// Counts a record, if it is about a connection.
    pub fn add(&mut self, record: &Record<'_>) {
        let name = &*record.target;
        if record.kind() == RecordKind::Connect && self.0.len() < MAX_HOSTS {
            self.0.entry(name.to_owned()).or_default();
        }
        let Some(host) = self.0.get_mut(name) else { return };
        match record.kind() {
            RecordKind::Connect if record.is_refusal() => host.refused += record.count.unwrap_or(1),
            RecordKind::Connect => host.reached += 1,
            RecordKind::Failed => {
                host.reached = host.reached.saturating_sub(1);
                host.failed += 1;
                host.error.clone_from(&record.error);
            }
            _ => {}
        }
    }

    /// All of them, Unix sockets included.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Host)> {
        let all = self.0.iter().map(|(name, host)| (name.as_str(), host));
        all.filter(|(name, host)| !self.is_other_address_of_localhost(name, host))
    }

    /// A client tries both addresses of `localhost`. Where nothing listened on one, the other tells
    /// what came of it.
    fn is_other_address_of_localhost(&self, name: &str, host: &Host) -> bool {
        if host.reached > 0 || host.refused > 0 {
            return false;
        }
        let counts_at = |address: &str, port: &str| self.0.get(&format!("{address}:{port}"));
        match name.rsplit_once(':') {
            Some(("[::1]", port)) => counts_at("127.0.0.1", port).is_some(),
            Some(("127.0.0.1", port)) => {
                counts_at("[::1]", port).is_some_and(|other| other.reached > 0 || other.refused > 0)
            }
            _ => false,
        }
    }

    /// The hosts on the network to which a connection succeeded.
    pub fn reached(&self) -> Vec<&str> {
        self.on_network(|host| host.reached > 0)
    }

    fn on_network(&self, is_wanted: impl Fn(&Host) -> bool) -> Vec<&str> {
        let wanted =
            self.iter().filter(|(name, host)| !name.starts_with("unix:") && is_wanted(host));
        wanted.map(|(name, _)| name).collect()
    }
}

/// As two fields of a turn.
impl Serialize for Hosts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let unreachable = self.on_network(|host| host.reached == 0 && host.failed > 0);
        let mut fields = serializer.serialize_map(Some(2))?;
        fields.serialize_entry("hosts", &self.reached())?;
        fields.serialize_entry("unreachable_hosts", &unreachable)?;
        fields.end()
    }
}
