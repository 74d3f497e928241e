//! The hosts that an agent may reach with no rule: its usual ones, and those that the user chose.

use std::path::Path;

use reins_model::{HostPort, Verdict};
use serde::Deserialize;
use serde_json::Value;

use super::Profile;
use crate::load::yaml;
use crate::pattern::{Anchors, DestinationPattern};
use crate::{Places, program_settings};

/// Where an agent's settings can name a model host.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct UrlSettings {
    pub files: Vec<String>,
    /// Each is a path from the top of the file, in which `*` is any name or any item of a list.
    pub keys: Vec<String>,
}

impl Profile {
    pub(crate) fn model_hosts(
        &self,
        places: &Places,
        anchors: &Anchors,
    ) -> Vec<DestinationPattern> {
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
        let parse = |host: &String| DestinationPattern::parse(host, anchors, Verdict::Allow).ok();
        hosts.iter().filter_map(parse).collect()
    }

    pub(super) fn check_hosts(&self, places: &Places) -> Result<(), String> {
        let anchors = Anchors { home: places.home.clone(), base: places.current.clone() };
        for host in &self.hosts {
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

impl UrlSettings {
    fn urls_in(&self, file: &Path) -> Vec<String> {
        let Ok(text) = yaml::read_text(file) else { return Vec::new() };
        let Some(settings) = program_settings::parse(file, &text) else { return Vec::new() };
        let values = self.keys.iter().flat_map(|key| values_at(&settings, key));
        values.filter_map(Value::as_str).map(str::to_owned).collect()
    }
}

fn values_at<'a>(settings: &'a Value, key: &str) -> Vec<&'a Value> {
    let mut values = vec![settings];
    for name in key.split('.') {
        let mut children = Vec::new();
        for value in values {
            match value {
                Value::Object(entries) if name == "*" => children.extend(entries.values()),
                Value::Array(items) if name == "*" => children.extend(items),
                _ => children.extend(value.get(name)),
            }
        }
        values = children;
    }
    values
}
