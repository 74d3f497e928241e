//! Which variables a run is given.

use std::ffi::OsString;

use reins_model::wildcard;
use reins_secrets::{is_likely_secret_name, is_public_variable};

use crate::Config;

/// What `--clean-env` keeps.
const BASICS: [&str; 15] = [
    "HOME",
    "PATH",
    "PWD",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "COLORTERM",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "TMPDIR",
    "XDG_*_HOME",
    "XDG_RUNTIME_DIR",
];

fn is_among(patterns: &[impl AsRef<[u8]>], name: &str) -> bool {
    patterns.iter().any(|pattern| wildcard(pattern, name))
}

impl Config {
    /// Splits off the variables to withhold: those with secrets or, if `minimal`, most.
    /// Returns the rest, and the names of the secret ones.
    pub fn withhold(
        &self,
        mut variables: Vec<(OsString, OsString)>,
        named: &[String],
        minimal: bool,
    ) -> (Vec<(OsString, OsString)>, Vec<String>) {
        let mut withheld = Vec::new();
        variables.retain(|(name, value)| {
            let name = name.to_string_lossy();
            let value = value.to_string_lossy();
            // The broker gives a placeholder in its place.
            if self.settings.credentials.iter().any(|(variable, _)| *variable == name) {
                return false;
            }
            if [named, &self.settings.env, &self.profile.variables]
                .iter()
                .any(|list| is_among(list, &name))
            {
                return true;
            }
            if self.profile.names_provider_file(&name) {
                return true;
            }
            if minimal {
                return is_among(&BASICS, &name);
            }
            let is_switch = value.len() < 4 || matches!(value.as_ref(), "true" | "false");
            let holds_secret =
                || !is_public_variable(&name) && self.secrets.first(&value).is_some();
            let is_secret = !is_switch && (is_likely_secret_name(&name) || holds_secret());
            if is_secret {
                withheld.push(name.into_owned());
            }
            !is_secret
        });
        (variables, withheld)
    }
}
