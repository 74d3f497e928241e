//! What is installed, and the settings that follow from that.

use std::io;
use std::path::{Path, PathBuf};

use reins_policy::{Places, Profile};

use super::editors::{EDITORS, Editor, Form, expand};
use super::json::Entry;
use super::setting::{Content, Setting};
use super::snippets;

/// The agents of this machine, and its reins.
pub struct Machine {
    places: Places,
    /// A full path, since a desktop program may have another `PATH`.
    reins: String,
    agents: Vec<Profile>,
}

impl Machine {
    /// Looks for agents on `PATH`.
    pub fn survey(places: Places) -> io::Result<Self> {
        let own = std::env::current_exe()?;
        // A link on `PATH` outlasts an upgrade that moves the program.
        let link =
            places.program("reins").filter(|link| link.canonicalize().is_ok_and(|it| it == own));
        let reins = link.unwrap_or(own).into_os_string().into_string();
        let reins = reins.map_err(|_| io::Error::other("the path of reins is not UTF-8"))?;
        let mut agents = Profile::agents(&places).map_err(io::Error::other)?;
        agents.retain(|agent| agent.is_installed(&places));
        Ok(Self { places, reins, agents })
    }

    /// For the editor of this name, even if it was not found, or else for all that were found.
    pub fn settings(&self, name: Option<&str>) -> Vec<Setting> {
        let mut named = EDITORS.iter().filter(|editor| name.is_none_or(|name| name == editor.name));
        let mut chosen = Vec::from_iter(named.clone().filter(|it| it.is_installed(&self.places)));
        if chosen.is_empty() && name.is_some() {
            chosen.extend(named.next());
        }
        chosen.into_iter().filter_map(|editor| self.setting(editor)).collect()
    }

    /// `None` if there is no agent for it.
    fn setting(&self, editor: &Editor) -> Option<Setting> {
        let speakers = self.agents.iter().filter(|agent| agent.acp.is_some());
        let speakers = Vec::from_iter(speakers.map(|agent| agent.name));
        let mut file = expand(editor.file, &self.places);
        let content = match editor.form {
            Form::Zed | Form::JetBrains => {
                let is_typed = editor.form == Form::Zed;
                let entry = |agent: &&str| Entry::agent_server(agent, &self.reins, is_typed);
                Content::Json(speakers.iter().flat_map(entry).collect())
            }
            // Each extension brings its own agent.
            Form::VsCode => Content::Json(vec![
                Entry::at_top("claudeCode.claudeProcessWrapper", &self.reins),
                Entry::at_top("chatgpt.cliExecutable", &self.reins),
            ]),
            Form::Neovim => Content::Code(snippets::neovim(&self.reins, &speakers)),
            Form::Emacs => Content::Code(snippets::emacs(&self.reins, &speakers)),
            Form::Shell => {
                file = self.startup_file();
                let is_fish = file.extension().is_some_and(|ending| ending == "fish");
                // An alias is named for the command that it stands in for.
                let is_command = |name: &&str| self.places.program(name).is_some();
                let names = Vec::from_iter(self.agents.iter().map(|it| it.name).filter(is_command));
                Content::Block(snippets::aliases(&names, is_fish))
            }
        };
        (!content.is_empty()).then_some(Setting { editor: editor.title, file, content })
    }

    fn startup_file(&self) -> PathBuf {
        let places = &self.places;
        let shell =
            places.variable("SHELL").and_then(|shell| Path::new(shell).file_name()?.to_str());
        match shell {
            Some("fish") => expand("$CONFIG/fish/config.fish", places),
            Some("zsh") => {
                places.variable("ZDOTDIR").map_or(&*places.home, Path::new).join(".zshrc")
            }
            _ => places.home.join(".bashrc"),
        }
    }
}
