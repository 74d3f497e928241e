//! An agent's command line: the flags that reins adds to it, and the arguments that resume it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use reins_model::wildcard;

use super::{Profile, program_names};

impl Profile {
    /// What `reins NAME ARGUMENTS` runs: the agent, with its own prompts and sandbox off. A mode
    /// that the user chose stays.
    pub fn command(&self, arguments: &[OsString]) -> Vec<OsString> {
        let mut command = vec![OsString::from(self.program())];
        command.extend_from_slice(arguments);
        let Some(at) = self.flags_position(&command, 0) else { return command };
        let mut added = Vec::from_iter(self.missing_flags(arguments));
        added.extend(self.arguments.iter().filter(|flags| find_flags(arguments, flags).is_none()));
        command.splice(at..at, added.into_iter().flat_map(|flags| words(flags)));
        command
    }

    /// Advice for a command that leaves the agent's own prompts or sandbox on.
    pub fn advice(&self, command: &[OsString]) -> Option<String> {
        self.flags_position(command, self.position_in(command).unwrap_or(0))?;
        let flags = self.missing_flags(command)?;
        let default_note = "reins asks when it matters, so its own prompts can be off";
        let why = self.note.as_deref().unwrap_or(default_note);
        let name = self.name;
        Some(format!("run {name} with `{flags}`, as `reins {name}` does: {why}"))
    }

    /// Which word of `command` starts the agent, directly or after a launcher like `npx`.
    pub fn position_in(&self, command: &[OsString]) -> Option<usize> {
        let names = program_names(command);
        let name = names.iter().find(|name| self.is_named_by(name))?;
        command.iter().position(|word| Path::new(word).file_name() == Some(name.as_ref()))
    }

    /// Where flags can be added to a command whose word `agent` starts the agent. `None` if the
    /// command starts no session.
    pub fn flags_position(&self, command: &[OsString], agent: usize) -> Option<usize> {
        let first = command.get(agent + 1).and_then(|word| word.to_str()).unwrap_or_default();
        let is_first = |subcommand: &String| subcommand == first;
        if self.subcommands.iter().any(is_first) {
            return None;
        }
        Some(agent + 1 + usize::from(self.sessions.iter().any(is_first)))
    }

    /// The arguments that go on with the session which `arguments` started, in the same mode.
    pub fn resume_arguments(&self, arguments: &[OsString], session: Option<&str>) -> Vec<OsString> {
        let known = self.modes.keys().chain(&self.unprompted).chain(&self.arguments);
        let mut given = Vec::from_iter(known.filter_map(|flags| find_flags(arguments, flags)));
        given.sort();
        given.dedup();
        let resume = match (session, &self.resume_session) {
            (Some(session), Some(template)) => template.replace("{}", session),
            _ => self.resume_latest.clone().unwrap_or_default(),
        };
        let mut resumed = given.concat();
        for (flag, folder) in self.folder_arguments(arguments) {
            resumed.push([flag.as_ref(), folder].join(OsStr::new("=")));
        }
        resumed.into_iter().chain(words(&resume)).collect()
    }

    /// The folders that the agent's own flags add to its workspace, as they were typed.
    pub(crate) fn added_folders(&self, command: &[OsString]) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for (_, value) in self.folder_arguments(command) {
            if Path::new(value).exists() {
                folders.push(value.into());
            } else {
                let listed = value.as_bytes().split(|&byte| byte == b',');
                let names = listed.map(<[u8]>::trim_ascii).filter(|name| !name.is_empty());
                folders.extend(names.map(|name| OsStr::from_bytes(name).into()));
            }
        }
        folders
    }

    /// The folders that the user's own settings give it. A project's could be a stranger's.
    pub(crate) fn folders_in_settings(&self, places: &crate::Places) -> Vec<PathBuf> {
        let files = places.expand_all(&self.folder_settings.files);
        files
            .iter()
            .flat_map(|file| self.folder_settings.texts_in(file))
            .map(PathBuf::from)
            .collect()
    }

    /// Each value of a flag in `folder_flags`, with that flag.
    fn folder_arguments<'a>(&'a self, arguments: &'a [OsString]) -> Vec<(&'a str, &'a OsStr)> {
        Self::values_of(&self.folder_flags, arguments)
    }

    /// The values of the flags in `mcp_flags`.
    pub(crate) fn mcp_configs<'a>(&'a self, command: &'a [OsString]) -> Vec<&'a OsStr> {
        Self::values_of(&self.mcp_flags, command).into_iter().map(|(_, value)| value).collect()
    }

    /// Each value of one of `flags`, with that flag. One that ends in `...` takes several words.
    fn values_of<'a>(flags: &'a [String], arguments: &'a [OsString]) -> Vec<(&'a str, &'a OsStr)> {
        let mut found = Vec::new();
        for spelling in flags {
            let flag = spelling.trim_end_matches("...");
            let most_values = if flag == spelling { 1 } else { usize::MAX };
            let joined = format!("{flag}=");
            for (at, word) in arguments.iter().enumerate().take_while(|(_, word)| *word != "--") {
                if let Some(value) = word.as_bytes().strip_prefix(joined.as_bytes()) {
                    found.push((flag, OsStr::from_bytes(value)));
                } else if word == flag {
                    let following = arguments[at + 1..].iter().take(most_values);
                    let values = following.take_while(|next| !next.as_bytes().starts_with(b"-"));
                    found.extend(values.map(|value| (flag, value.as_os_str())));
                }
            }
        }
        found
    }

    fn missing_flags(&self, arguments: &[OsString]) -> Option<&String> {
        let is_given = |flags: &String| find_flags(arguments, flags).is_some();
        if self.unprompted.iter().any(is_given) {
            return None;
        }
        // Of several modes, the one that needs least decides.
        let chosen = self.modes.iter().filter(|(flags, _)| is_given(flags)).map(|(_, added)| added);
        let added = chosen.min_by_key(|added| added.len()).or(self.unprompted.first())?;
        if added.is_empty() { None } else { Some(added) }
    }
}

fn words(flags: &str) -> impl Iterator<Item = OsString> {
    flags.split_whitespace().map(OsString::from)
}

/// The arguments that give a flag, with its value if `flags` has one. That may hold wildcards.
fn find_flags<'a>(arguments: &'a [OsString], flags: &str) -> Option<&'a [OsString]> {
    let (name, rest) = flags.split_once([' ', '=']).unwrap_or((flags, ""));
    let wanted = rest.split(' ').next().unwrap_or_default();
    for (at, word) in arguments.iter().enumerate().take_while(|(_, word)| *word != "--") {
        let word = word.to_string_lossy();
        let is_found = match word.split_once('=') {
            Some((given, value)) => given == name && (wanted.is_empty() || wildcard(wanted, value)),
            None => word == name && wanted.is_empty(),
        };
        if is_found {
            return arguments.get(at..=at);
        }
        let is_wanted = |value: &OsString| wildcard(wanted, value.as_encoded_bytes());
        if word == name && arguments.get(at + 1).is_some_and(is_wanted) {
            return arguments.get(at..=at + 1);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(line: &str) -> Vec<OsString> {
        shlex::split(line).unwrap().into_iter().map(OsString::from).collect()
    }

    fn profile(name: &str) -> Profile {
        Profile::built_in(name).unwrap().unwrap()
    }

    #[test]
    fn the_users_own_choice_wins_over_an_added_flag() {
        for (typed, expected) in [
            ("claude -c", "claude --dangerously-skip-permissions -c"),
            ("claude --permission-mode plan", "claude --permission-mode plan"),
            ("claude -p x --permission-mode=plan", "claude -p x --permission-mode=plan"),
            (
                "claude '--permission-mode plan is?'",
                "claude --dangerously-skip-permissions '--permission-mode plan is?'",
            ),
            ("claude mcp list", "claude mcp list"),
            ("codex --yolo", "codex --no-daemon --yolo"),
            ("codex -a on-request", "codex --sandbox danger-full-access --no-daemon -a on-request"),
            ("codex -a never -s read-only", "codex --no-daemon -a never -s read-only"),
            ("codex -c sandbox_mode=read-only", "codex --no-daemon -c sandbox_mode=read-only"),
            ("gemini --approval-mode=plan", "gemini --approval-mode=plan"),
            ("gemini mcp list", "gemini mcp list"),
            ("opencode run hello", "opencode run --auto hello"),
            ("opencode --agent plan", "opencode --agent plan"),
        ] {
            let typed = split(typed);
            let agent = profile(typed[0].to_str().unwrap());
            assert_eq!(agent.command(&typed[1..]), split(expected));
        }
    }

    #[test]
    fn a_session_is_resumed_in_its_mode_and_without_its_prompt() {
        for (name, arguments, session, expected) in [
            ("claude", "-p hello", None, "--continue"),
            (
                "claude",
                "--permission-mode plan hello",
                Some("a1"),
                "--permission-mode plan --resume a1",
            ),
            ("claude", "--add-dir ../a b -p hello", None, "--add-dir=../a --add-dir=b --continue"),
            ("codex", "exec --yolo hello", Some("a1"), "--yolo resume a1"),
            ("gemini", "--approval-mode yolo", Some("a1"), "--approval-mode yolo --resume latest"),
        ] {
            assert_eq!(profile(name).resume_arguments(&split(arguments), session), split(expected));
        }
    }

    #[test]
    fn each_agents_added_folders_are_found() {
        for (command, expected) in [
            ("claude -p x --add-dir /a /b --verbose /c", "/a /b"),
            ("claude --add-dir=/a hello", "/a"),
            ("claude -- --add-dir /a", ""),
            ("codex --add-dir /a --add-dir /b hello", "/a /b"),
            ("gemini --include-directories '/a, /b'", "/a /b"),
            ("pi --add-dir /a", ""),
        ] {
            let command = split(command);
            let folders = profile(command[0].to_str().unwrap()).added_folders(&command);
            assert_eq!(folders, split(expected), "{command:?}");
        }
    }

    #[test]
    fn advice_is_for_a_command_with_the_prompts_on() {
        let codex = profile("codex");
        assert!(codex.advice(&split("codex")).unwrap().contains("`reins codex`"));
        assert_eq!(codex.advice(&split("codex --sandbox=danger-full-access")), None);
        assert_eq!(profile("claude").advice(&split("claude --permission-mode plan")), None);
    }

    #[test]
    fn the_agent_is_found_behind_a_launcher() {
        for (command, expected) in [
            ("/opt/bin/codex exec", Some(0)),
            ("npx -y @openai/codex@1 codex", Some(2)),
            ("grep codex", None),
        ] {
            assert_eq!(profile("codex").position_in(&split(command)), expected, "{command}");
        }
    }
}
