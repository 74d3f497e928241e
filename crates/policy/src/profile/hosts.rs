//! The hosts that an agent may reach with no rule: its usual ones, and those that the user chose.

use reins_model::{HostPort, Verdict};

use super::Profile;
use crate::Places;
use crate::pattern::{Anchors, DestinationPattern};

impl Profile {
    /// Each is `HOST:PORT`, and may start with `*.`.
    pub(crate) fn model_hosts(&self, places: &Places) -> Vec<String> {
        let variable = |name: &String| Some(places.variable(name)?.to_str()?.to_owned());
        let mut urls = Vec::from_iter(self.base_urls.iter().filter_map(variable));
        for file in places.expand_all(&self.base_url_settings.files) {
            urls.extend(self.base_url_settings.urls_in(&file));
        }
        let mut hosts = self.hosts.clone();
        hosts.extend(urls.iter().filter_map(|url| Some(HostPort::from_url(url)?.to_string())));
        for (switch, more) in &self.hosts_if_set {
            if variable(switch).is_some_and(|value| !matches!(&*value, "" | "0" | "false")) {
                hosts.extend(more.iter().filter_map(|host| with_variable(host, places)));
            }
        }
        hosts
    }

    pub(super) fn check_hosts(&self, places: &Places) -> Result<(), String> {
        let anchors = Anchors { home: places.home.clone(), base: places.current.clone() };
        for host in self.hosts.iter().chain(&self.login.hosts) {
            DestinationPattern::parse(host, &anchors, Verdict::Allow)
                .map_err(|cause| format!("bad host `{host}`: {cause}"))?;
        }
        Ok(())
    }
}

/// `host` with its `$NAME` replaced. `None` if that variable is not one label of a host name.
fn with_variable(host: &str, places: &Places) -> Option<String> {
    let Some((before, rest)) = host.split_once('$') else { return Some(host.to_owned()) };
    let after = rest.trim_start_matches(|c: char| c.is_ascii_uppercase() || c == '_');
    let value = places.variable(&rest[..rest.len() - after.len()])?.to_str()?;
    let is_label = value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if is_label && !value.is_empty() { Some(format!("{before}{value}{after}")) } else { None }
}
