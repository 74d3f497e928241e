//! Recovers the command that the model wrote from the shell script that its agent runs.

use serde::Deserialize;

use super::Profile;
use reins_model::wildcard;

/// The text around a command in an agent's script.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wrapper {
    /// The command starts after the first of this.
    after: String,
    /// It ends before the last of this. With `None`, it is the one quoted word that follows.
    before: Option<String>,
}

impl Profile {
    /// The model's command in a script for `SHELL -c`. `None` if the script is the agent's own.
    pub fn command_in(&self, shell: &str, script: &str) -> Option<String> {
        if self.background_shell.as_deref() == Some(shell)
            || self.background_scripts.iter().any(|pattern| wildcard(pattern, script))
        {
            return None;
        }
        Some(self.wrapped_command(script).unwrap_or_else(|| script.trim().to_owned()))
    }

    /// The command in a script, if that is one of the agent's wrappers.
    #[doc(hidden)]
    pub fn wrapped_command(&self, script: &str) -> Option<String> {
        let command = self.shell_wrappers.iter().find_map(|wrapper| wrapper.unwrap(script))?;
        Some(command.trim().to_owned())
    }
}

impl Wrapper {
    fn unwrap(&self, script: &str) -> Option<String> {
        let (_, rest) = script.split_once(&self.after)?;
        match &self.before {
            Some(before) => Some(rest.rsplit_once(before)?.0.to_owned()),
            None => shlex::Shlex::new(rest).next(),
        }
    }
}
