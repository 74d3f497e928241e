//! The CA files that the user's tools name in their own settings, as is usual behind a company's proxy.

use std::path::{Path, PathBuf};

const NPM_FILES: &[&str] = &["~/.npmrc", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"];
const NPM_KEY: &str = "cafile";
/// Each tool's key, and its files. The run's variables override these settings.
const SETTINGS: [(&str, &[&str]); 4] = [
    (NPM_KEY, NPM_FILES),
    ("sslcainfo", &["~/.gitconfig", "~/.config/git/config", "/etc/gitconfig"]),
    ("cert", &["~/.config/pip/pip.conf", "~/.pip/pip.conf", "/etc/pip.conf"]),
    ("cainfo", &["~/.cargo/config.toml"]),
];

/// Never a project's: a run could have written that.
pub fn all() -> Vec<PathBuf> {
    let in_files = |(key, files): (&'static str, &'static [&str])| {
        files.iter().flat_map(move |file| paths_in(&expanded(file), key))
    };
    SETTINGS.into_iter().flat_map(in_files).collect()
}

/// Whether npm would ignore `NODE_EXTRA_CA_CERTS` for a file that [`all`] returns.
pub fn npm_has_its_own() -> bool {
    let has_setting = |file: &str| !paths_in(&expanded(file), NPM_KEY).is_empty();
    NPM_FILES.iter().any(|file| has_setting(file)) && !has_setting(".npmrc")
}

fn paths_in(file: &Path, key: &str) -> Vec<PathBuf> {
    // Reading a FIFO would block.
    if !file.is_file() {
        return Vec::new();
    }
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let settings = text.lines().filter_map(|line| line.split_once('='));
    settings
        .filter(|(name, _)| name.trim().eq_ignore_ascii_case(key))
        .map(|(_, value)| expanded(value.trim().trim_matches(['"', '\''])))
        .collect()
}

fn expanded(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
