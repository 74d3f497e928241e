//! What each agent needs in order to work. Profiles are the files in data/profiles.

use std::ffi::OsString;
use std::path::Path;

use serde::Deserialize;

const PROFILES: [(&str, &str); 6] = [
    ("aider", include_str!("../data/profiles/aider.yaml")),
    ("claude", include_str!("../data/profiles/claude.yaml")),
    ("codex", include_str!("../data/profiles/codex.yaml")),
    ("gemini", include_str!("../data/profiles/gemini.yaml")),
    ("generic", include_str!("../data/profiles/generic.yaml")),
    ("opencode", include_str!("../data/profiles/opencode.yaml")),
];

/// The names that `--profile` takes.
pub fn profile_names() -> [&'static str; 6] {
    PROFILES.map(|(name, _)| name)
}

/// One agent's needs.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// What `--profile` calls it.
    #[serde(skip)]
    pub name: &'static str,
    /// Its own files, which it may read and change.
    pub(crate) state: Vec<String>,
    /// The secret variables that it is given.
    pub(crate) variables: Vec<String>,
    /// Its model hosts.
    pub(crate) hosts: Vec<String>,
    /// Variables that name another model host.
    pub(crate) base_urls: Vec<String>,
    /// Folders whose sockets it may reach only if this run bound them.
    pub(crate) private_sockets: Vec<String>,
    /// How to move its files out of the home folder itself, for `--reads kernel`.
    pub(crate) relocate: Option<Relocation>,
    /// Ways to turn its own prompts or sandbox off. The first is suggested.
    unprompted: Vec<String>,
    note: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Relocation {
    pub variable: String,
    pub to: String,
}

impl Profile {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let (name, text) = PROFILES.into_iter().find(|(known, _)| *known == name)?;
        Some(Self { name, ..serde_saphyr::from_str(text).ok()? })
    }

    /// The profile of the agent that `command` starts, directly or through a launcher like `npx`.
    pub(crate) fn for_command(command: &[OsString]) -> Self {
        let program = Path::new(command.first().map_or("".as_ref(), OsString::as_os_str));
        let command = crate::command::Command::new(program, program, None, command, program);
        let agents = command
            .invocations()
            .map(|(name, _)| name.split(['-', '@', '.']).next().unwrap_or(name));
        agents.chain(["generic"]).find_map(Self::named).unwrap_or_default()
    }

    /// Advice for a command that leaves the agent's own prompts or sandbox on.
    pub fn advice(&self, command: &[OsString]) -> Option<String> {
        let words = command.iter().map(|word| word.to_string_lossy().replace('=', " ") + " ");
        let line = " ".to_owned() + &words.collect::<String>();
        let is_off = self.unprompted.iter().any(|flags| line.contains(&format!(" {flags} ")));
        let flags = self.unprompted.first().filter(|_| !is_off)?;
        let why = self
            .note
            .as_deref()
            .unwrap_or("reins asks when it matters, so its own prompts can be off");
        Some(format!("run {} with `{flags}`: {why}", self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_profile_loads() {
        for name in profile_names() {
            assert_eq!(Profile::named(name).unwrap().name, name);
        }
    }

    #[test]
    fn the_command_chooses_the_profile_and_the_advice() {
        let words = |line: &str| line.split(' ').map(OsString::from).collect::<Vec<_>>();
        let chosen = |line| Profile::for_command(&words(line));
        assert_eq!(chosen("npx -y @anthropic-ai/claude-code").name, "claude");
        assert_eq!(chosen("grep claude").name, "generic");
        assert!(chosen("codex").advice(&words("codex")).unwrap().contains("danger-full-access"));
        assert_eq!(chosen("codex").advice(&words("codex --sandbox=danger-full-access")), None);
    }
}
