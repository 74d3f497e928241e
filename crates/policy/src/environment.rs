//! Which variables a run is given.

use std::ffi::OsString;
use std::sync::LazyLock;

use reins_model::{table, wildcard};

use crate::Policy;

const VARIABLES: &str = include_str!("../data/variables.txt");

static PLAIN: LazyLock<Vec<&str>> = LazyLock::new(|| table::list(VARIABLES, "plain"));
static SECRET: LazyLock<Vec<&str>> = LazyLock::new(|| table::list(VARIABLES, "secret"));

fn is_among(patterns: &[impl AsRef<[u8]>], name: &str) -> bool {
    patterns.iter().any(|pattern| wildcard(pattern, name))
}

/// Whether a variable or setting of this name holds a secret.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase().replace(['-', '.'], "_");
    is_among(&SECRET, &name) && !is_among(&PLAIN, &name)
}

impl Policy {
    /// Splits off the variables to withhold: those with secrets or, if `minimal`, most.
    /// Returns the rest, and the names of the secret ones.
    pub fn withhold(
        &self,
        mut variables: Vec<(OsString, OsString)>,
        named: &[String],
        minimal: bool,
    ) -> (Vec<(OsString, OsString)>, Vec<String>) {
        let basics = table::list(VARIABLES, "minimal");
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
            if minimal {
                return is_among(&basics, &name);
            }
            let is_switch = value.len() < 4 || matches!(value.as_ref(), "true" | "false");
            let holds_secret = || {
                !is_among(&PLAIN, &name.to_ascii_uppercase())
                    && self.secrets.first(&value).is_some()
            };
            let is_secret = !is_switch && (is_secret_name(&name) || holds_secret());
            if is_secret {
                withheld.push(name.into_owned());
            }
            !is_secret
        });
        (variables, withheld)
    }
}
