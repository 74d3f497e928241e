//! The model hosts that an agent's settings name.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::{program_settings, yaml};

/// Where an agent's settings can name a model host.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct UrlSettings {
    pub files: Vec<String>,
    /// Each is a path from the top of the file, in which `*` is any name or any item of a list.
    pub keys: Vec<String>,
}

impl UrlSettings {
    pub fn urls_in(&self, file: &Path) -> Vec<String> {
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
