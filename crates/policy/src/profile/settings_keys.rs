//! Values in an agent's settings files, such as its model hosts.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::program_settings;

const MAX_FILE_BYTES: usize = 32 << 20;

/// Where an agent's settings can name something.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SettingsKeys {
    pub files: Vec<String>,
    /// Each is a path from the top of the file, in which `*` is any name or any item of a list.
    pub keys: Vec<String>,
}

impl SettingsKeys {
    pub fn values_in(&self, file: &Path) -> Vec<Value> {
        let Ok(content) = reins_sys::file::read_small(file, MAX_FILE_BYTES) else {
            return Vec::new();
        };
        let Some(settings) = program_settings::parse(file, &String::from_utf8_lossy(&content))
        else {
            return Vec::new();
        };
        self.keys.iter().flat_map(|key| values_at(&settings, key)).cloned().collect()
    }

    pub fn texts_in(&self, file: &Path) -> Vec<String> {
        self.values_in(file).iter().filter_map(Value::as_str).map(str::to_owned).collect()
    }
}

fn values_at<'a>(settings: &'a Value, key: &str) -> Vec<&'a Value> {
    let mut values = vec![settings];
    for name in key.split_terminator('.') {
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
