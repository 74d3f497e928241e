//! Where an agent keeps its keys and logins, and where it gets them.

use std::collections::BTreeMap;

use serde::Deserialize;

/// A profile's `login`. docs/agents.md explains each key.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Login {
    /// The variables that hold a key.
    pub variables: Vec<String>,
    /// The files that hold its logins.
    pub(crate) files: Vec<String>,
    /// Its other files that may hold tokens. The last name of each may end in `*`.
    pub(crate) settings: Vec<String>,
    /// Where in those its own keys and logins are, as dotted paths.
    pub keys: Vec<String>,
    /// The names that `$PROVIDER` stands for in a key.
    pub providers: Vec<String>,
    /// The requests that give it a new login, as patterns for `HOST:PORT/PATH CLIENT_ID`.
    pub issuers: Vec<String>,
    /// The hosts that take its login, other than its model hosts.
    pub(crate) hosts: Vec<String>,
    /// The requests that the agent may make with no rule for their host, as `METHOD HOST:PORT/PATH`.
    pub requests: Vec<String>,
    /// For a variable that is not set, the others from which the agent would take its key.
    pub fallbacks: BTreeMap<String, Vec<String>>,
    /// The values that the attribute `service` has in its items of the keyring.
    pub keyring: Vec<String>,
    /// The files in a project that may give it a key or a model host.
    pub project_files: Vec<String>,
    /// The variables in its settings that it needs as they are.
    pub unmasked: Vec<String>,
    /// Arguments, or `NAME=VALUE` for variables and settings, with which it gets credentials by a
    /// way that reins cannot see.
    pub other_source_if: Vec<String>,
    /// The same, with which it cannot work with placeholders.
    pub unmasked_if: Vec<String>,
}

impl Login {
    pub(super) fn inherit(&mut self, base: Self) {
        self.variables.extend(base.variables);
        self.files.extend(base.files);
        self.settings.extend(base.settings);
        self.keys.extend(base.keys);
        self.providers.extend(base.providers);
        self.issuers.extend(base.issuers);
        self.hosts.extend(base.hosts);
        self.requests.extend(base.requests);
        self.keyring.extend(base.keyring);
        for (variable, others) in base.fallbacks {
            self.fallbacks.entry(variable).or_default().extend(others);
        }
        self.project_files.extend(base.project_files);
        self.unmasked.extend(base.unmasked);
        self.other_source_if.extend(base.other_source_if);
        self.unmasked_if.extend(base.unmasked_if);
    }
}
