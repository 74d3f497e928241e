//! The hosts to which the agent's own credentials go.

use reins_model::{HostPort, Verdict};

use super::settings::Settings;
use crate::pattern::{Anchors, DestinationPattern};
use crate::{Places, Profile};

pub struct AgentHosts {
    pub models: Vec<DestinationPattern>,
    /// The other hosts that take its login.
    pub accounts: Vec<DestinationPattern>,
    /// Whether `tunnel` covers any of `models`.
    pub is_any_tunnelled: bool,
}

impl AgentHosts {
    pub fn new(profile: &Profile, settings: &Settings, places: &Places, anchors: &Anchors) -> Self {
        let parse = |hosts: &[String]| {
            let parse =
                |host: &String| DestinationPattern::parse(host, anchors, Verdict::Allow).ok();
            hosts.iter().filter_map(parse).collect()
        };
        let models = profile.model_hosts(places);
        let mut samples =
            models.iter().filter_map(|host| host.replace('*', "any").parse::<HostPort>().ok());
        Self {
            is_any_tunnelled: samples
                .any(|host| settings.tunnel.iter().any(|hosts| hosts.cover(&host.endpoint()))),
            models: parse(&models),
            accounts: parse(&profile.login.hosts),
        }
    }
}
