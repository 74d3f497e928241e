//! Recovers the command that the model wrote from the shell script that its agent runs.

use serde::Deserialize;

/// The text around a command in an agent's script.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wrapper {
    /// The command starts after the first of this.
    after: String,
    /// It ends before the last of this. With `None`, it is the one quoted word that follows.
    before: Option<String>,
}

impl Wrapper {
    pub fn unwrap(&self, script: &str) -> Option<String> {
        let (_, rest) = script.split_once(&self.after)?;
        match &self.before {
            Some(before) => Some(rest.rsplit_once(before)?.0.to_owned()),
            None => shlex::Shlex::new(rest).next(),
        }
    }
}
