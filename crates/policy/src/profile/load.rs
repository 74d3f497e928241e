//! Finds and reads profiles. A file of the user's takes the place of a built-in one of its name.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{GENERIC, Profile, compile_declined, program_names, stem};
use crate::pattern::Anchors;
use crate::{Error, Places, yaml};

const EXTENSIONS: [&str; 2] = ["yaml", "yml"];
const BUILT_IN: [(&str, &str); 10] = [
    ("aider", include_str!("../../data/profiles/aider.yaml")),
    ("claude", include_str!("../../data/profiles/claude.yaml")),
    ("cline", include_str!("../../data/profiles/cline.yaml")),
    ("codex", include_str!("../../data/profiles/codex.yaml")),
    ("copilot", include_str!("../../data/profiles/copilot.yaml")),
    ("gemini", include_str!("../../data/profiles/gemini.yaml")),
    (GENERIC, include_str!("../../data/profiles/generic.yaml")),
    ("opencode", include_str!("../../data/profiles/opencode.yaml")),
    ("pi", include_str!("../../data/profiles/pi.yaml")),
    ("qwen", include_str!("../../data/profiles/qwen.yaml")),
];

impl Profile {
    /// The names of the built-in profiles and the user's, in order.
    pub fn names(places: &Places) -> Vec<String> {
        let mut names = Vec::from_iter(BUILT_IN.map(|(name, _)| name.to_owned()));
        for entry in folder(places).read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            if EXTENSIONS.iter().any(|extension| path.extension() == Some(extension.as_ref())) {
                names.extend(path.file_stem().and_then(|name| name.to_str()).map(str::to_owned));
            }
        }
        names.sort();
        names.dedup();
        names
    }

    /// The profile of each agent.
    pub fn agents(places: &Places) -> Result<Vec<Self>, Error> {
        let mut agents = Vec::new();
        for name in Self::names(places) {
            agents.extend(Self::find(&name, places)?.filter(Self::is_agent));
        }
        Ok(agents)
    }

    /// The profile of this name, if there is one.
    pub fn find(name: &str, places: &Places) -> Result<Option<Self>, Error> {
        if name.contains('/') {
            return Ok(None);
        }
        let files = EXTENSIONS.map(|extension| folder(places).join(format!("{name}.{extension}")));
        match files.iter().find(|file| file.is_file()) {
            Some(file) => Self::read(name, file, places).map(Some),
            None => Self::built_in(name),
        }
    }

    /// The profile that `--profile` names, or else that of the agent that `command` starts.
    pub fn choose(
        name: Option<&str>,
        command: &[OsString],
        places: &Places,
    ) -> Result<Self, Error> {
        if let Some(name) = name {
            let known = || Self::names(places).join(", ");
            let unknown = || Error::new(format!("there is no profile `{name}`; use {}", known()));
            return Self::find(name, places)?.ok_or_else(unknown);
        }
        let mut candidates = Vec::new();
        let programs = program_names(command);
        for program in &programs {
            candidates.extend([program, stem(program)]);
        }
        candidates.push(GENERIC);
        candidates.dedup();
        for name in candidates {
            if let Some(profile) = Self::find(name, places)? {
                return Ok(profile);
            }
        }
        Ok(Self::default())
    }

    pub(super) fn built_in(name: &str) -> Result<Option<Self>, Error> {
        let Some((name, text)) = BUILT_IN.into_iter().find(|(known, _)| *known == name) else {
            return Ok(None);
        };
        Ok(Some(Self { name, ..yaml::parse(Path::new(name), text)? }))
    }

    fn read(name: &str, file: &Path, places: &Places) -> Result<Self, Error> {
        let mut profile: Self = yaml::parse(file, &yaml::read_text(file)?)?;
        profile.check_hosts(places).map_err(|cause| Error::in_file(file, cause))?;
        profile.check_declined(places).map_err(|cause| Error::in_file(file, cause))?;
        if let Some(base) = &profile.extends {
            let unknown = || Error::in_file(file, format!("there is no built-in profile `{base}`"));
            let base = Self::built_in(&base.to_ascii_lowercase())?.ok_or_else(unknown)?;
            profile.inherit(base);
        }
        // The name lasts as long as the process, as those of the built-in profiles do.
        profile.name = name.to_owned().leak();
        Ok(profile)
    }

    fn check_declined(&self, places: &Places) -> Result<(), String> {
        let anchors = Anchors { home: places.home.clone(), base: places.current.clone() };
        compile_declined(&self.declined, &anchors)?;
        compile_declined(&self.declined_at_start, &anchors)?;
        Ok(())
    }

    /// Lists add up. For any other key, this profile's own value counts.
    fn inherit(&mut self, base: Self) {
        self.program.get_or_insert(base.program().to_owned());
        self.note = self.note.take().or(base.note);
        self.background_shell = self.background_shell.take().or(base.background_shell);
        self.hooks = self.hooks.or(base.hooks);
        self.acp = self.acp.take().or(base.acp);
        self.relocate = self.relocate.take().or(base.relocate);
        for (name, value) in base.environment {
            self.environment.entry(name).or_insert(value);
        }
        self.unprompted.extend(base.unprompted);
        self.arguments.extend(base.arguments);
        for (flags, added) in base.modes {
            self.modes.entry(flags).or_insert(added);
        }
        self.folder_flags.extend(base.folder_flags);
        self.sessions.extend(base.sessions);
        self.subcommands.extend(base.subcommands);
        self.resume_latest = self.resume_latest.take().or(base.resume_latest);
        self.resume_session = self.resume_session.take().or(base.resume_session);
        self.state.extend(base.state);
        self.shared.extend(base.shared);
        self.mcp_settings.files.extend(base.mcp_settings.files);
        self.mcp_settings.keys.extend(base.mcp_settings.keys);
        self.mcp_flags.extend(base.mcp_flags);
        self.editor_server = self.editor_server.take().or(base.editor_server);
        self.variables.extend(base.variables);
        self.login.inherit(base.login);
        self.hosts.extend(base.hosts);
        self.base_urls.extend(base.base_urls);
        self.base_url_settings.files.extend(base.base_url_settings.files);
        self.base_url_settings.keys.extend(base.base_url_settings.keys);
        self.variable_settings.files.extend(base.variable_settings.files);
        self.variable_settings.keys.extend(base.variable_settings.keys);
        for (variable, hosts) in base.hosts_if_set {
            self.hosts_if_set.entry(variable).or_default().extend(hosts);
        }
        for (variable, credentials) in base.credentials_if_set {
            self.credentials_if_set.entry(variable).or_insert(credentials);
        }
        self.folder_settings.files.extend(base.folder_settings.files);
        self.folder_settings.keys.extend(base.folder_settings.keys);
        self.declined.extend(base.declined);
        self.declined_at_start.extend(base.declined_at_start);
        self.private_sockets.extend(base.private_sockets);
        self.shell_wrappers.extend(base.shell_wrappers);
        self.background_scripts.extend(base.background_scripts);
    }
}

fn folder(places: &Places) -> PathBuf {
    places.config.join("profiles")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_profile_is_valid() {
        let places = Places::find().unwrap();
        for (name, _) in BUILT_IN {
            let profile = Profile::built_in(name).unwrap().unwrap();
            assert_eq!(profile.check_hosts(&places), Ok(()), "{name}");
            assert_eq!(profile.check_declined(&places), Ok(()), "{name}");
        }
    }
}
