//! The variables that an agent goes by: those of its environment, and those that its settings add.

use std::collections::BTreeMap;

use reins_model::wildcard;

use super::settings_keys::SettingsKeys;
use crate::Places;

/// In a profile's hosts, this stands for each region that AWS's variables and settings name.
const AWS_REGIONS: &str = "AWS_REGIONS";
const AWS_DEFAULT_REGION: &str = "us-east-1";
const MAX_AWS_CONFIG_BYTES: usize = 1 << 20;

pub struct Variables<'a> {
    places: &'a Places,
    from_settings: BTreeMap<String, String>,
}

impl<'a> Variables<'a> {
    pub fn new(settings: &SettingsKeys, places: &'a Places) -> Self {
        let mut from_settings = BTreeMap::new();
        for file in places.expand_all(&settings.files) {
            for table in settings.values_in(&file) {
                for (name, value) in table.as_object().into_iter().flatten() {
                    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                    from_settings.insert(name.clone(), text);
                }
            }
        }
        Self { places, from_settings }
    }

    /// The values of those whose names match a wildcard pattern.
    pub fn like(&self, pattern: &str) -> Vec<String> {
        if pattern == AWS_REGIONS {
            return self.aws_regions();
        }
        let own = self.places.variables_like(pattern).filter_map(|value| value.to_str());
        let added = self.from_settings.iter().filter(|(name, _)| wildcard(pattern, name));
        own.chain(added.map(|(_, value)| value.as_str())).map(str::to_owned).collect()
    }

    pub fn is_on(&self, name: &str) -> bool {
        let is_off = |value: &String| {
            matches!(&*value.trim().to_ascii_lowercase(), "" | "0" | "false" | "no" | "off")
        };
        !self.like(name).iter().all(is_off)
    }

    /// A variable by which the settings name a proxy.
    pub fn proxy_in_settings(&self) -> Option<&str> {
        let mut set = self.from_settings.iter().filter(|(_, value)| !value.is_empty());
        set.find(|(name, _)| name.eq_ignore_ascii_case("HTTPS_PROXY")).map(|(name, _)| &**name)
    }

    fn aws_regions(&self) -> Vec<String> {
        let mut regions = self.like("*AWS_*REGION");
        regions.push(AWS_DEFAULT_REGION.into());
        let moved = self.like("AWS_CONFIG_FILE").pop();
        let file = self.places.expand(moved.as_deref().unwrap_or("~/.aws/config").as_ref());
        let content = reins_sys::file::read_small(&file, MAX_AWS_CONFIG_BYTES).unwrap_or_default();
        for line in String::from_utf8_lossy(&content).lines() {
            if let Some((key, value)) = line.split_once('=')
                && matches!(&*key.trim().to_ascii_lowercase(), "region" | "sso_region")
            {
                regions.extend(value.split_whitespace().next().map(str::to_owned));
            }
        }
        regions.retain(|region| is_aws_region(region));
        regions.sort();
        regions.dedup();
        regions
    }
}

/// Under another label, such as `s3`, a host of amazonaws.com may be anyone's.
fn is_aws_region(label: &str) -> bool {
    let Some((words, number)) = label.rsplit_once('-') else { return false };
    let is_two_letters =
        |area: &str| area.len() == 2 && area.bytes().all(|byte| byte.is_ascii_lowercase());
    words.split('-').next().is_some_and(is_two_letters) && number.parse::<u8>().is_ok()
}
