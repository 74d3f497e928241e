//! Reads the layers of policy, and what judging needs to know about this machine.

mod build_folders;
mod layout;
mod reload;
mod schema;
mod stored;
mod write;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use reins_model::{Kind, Role, Rule, Verdict};
use reins_secrets::{Scanner, Watchlist, load_gitleaks};

use self::schema::Layer;
pub use self::stored::{Answers, Canary, rewrite, trust};
pub use self::write::PolicyFile;
use crate::config::agent_hosts::AgentHosts;
use crate::config::bus_address::BusAddress;
use crate::config::destinations::Destinations;
use crate::config::mcp_servers::McpServer;
use crate::config::places::PROJECT_FILE;
use crate::config::protection::Protection;
use crate::config::roles::RolePlaces;
use crate::config::server_list::ServerList;
use crate::config::{Config, Weights};
use crate::judge::filters::filter_names;
use crate::paths::{regular_target, resolve_existing};
use crate::pattern::Anchors;
use crate::policy::NoProbes;
use crate::profile::compile_declined;
use crate::rules::{CompiledRule, RuleSources, Rules};
use crate::{CredentialSource, Error, Places, Policy, Profile, Settings, yaml};

/// What the command line says about policy.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `--workspace`.
    pub workspace: Option<PathBuf>,
    /// `--add-dir`.
    pub added_folders: Vec<PathBuf>,
    /// `--policy`.
    pub file: Option<PathBuf>,
    /// `--profile`.
    pub profile: Option<String>,
    /// `--allow`, `--ask` and `--deny`.
    pub rules: Vec<(Verdict, Rule)>,
    /// The command to be run, which chooses the profile.
    pub command: Vec<OsString>,
    /// For `reins mcp`: the name of the MCP server that the command is.
    pub served_as: Option<String>,
    /// `--vm`.
    pub vm: bool,
    /// Whether an editor has started the command, as its agent.
    pub is_in_editor: bool,
    /// The MCP servers that the editor gives it, by name.
    pub editors_servers: serde_json::Map<String, serde_json::Value>,
}

impl Options {
    /// Loads every layer. Starts no thread.
    pub fn load(&self, places: &Places) -> Result<Policy, Error> {
        let mut notices = Vec::new();
        let given_file = self.file.as_ref().map(|file| places.current.join(file));
        let mut sources = RuleSources::new(places.user_policy(), given_file);
        let (user, given) = sources.read_layers()?;

        let here = Anchors { home: places.home.clone(), base: places.current.clone() };
        let configured =
            [&given, &user].into_iter().flatten().find_map(|layer| layer.workspace(&places.home));
        let chosen = self.workspace.as_deref().map(|path| here.expand(path)).or(configured);
        let workspace = match &chosen {
            Some(folder) if folder.is_dir() => Some(resolve_existing(folder)),
            Some(other) => {
                return Err(Error(format!("the workspace {} is not a directory", other.display())));
            }
            None => default_workspace(places, &mut notices),
        };
        let anchors = Anchors {
            base: workspace.clone().unwrap_or(here.base.clone()),
            home: here.home.clone(),
        };
        let project = match &workspace {
            Some(workspace) => project_layer(workspace, places, &mut notices)?,
            None => None,
        };

        let project_file = workspace.iter().map(|folder| folder.join(PROJECT_FILE));
        notices.extend(project_file.chain([places.user_policy()]).filter_map(misnamed));

        sources.anchors.push(anchors.clone());
        // Someone in a sub-folder of a repository may well mean `secrets/` to be the one there.
        if chosen.is_none() && here.base != anchors.base {
            sources.anchors.push(here);
        }
        if let Some(project) = &project {
            sources.fixed = project.rules(&anchors)?;
        }
        for (verdict, text) in &self.rules {
            for anchors in &sources.anchors {
                sources
                    .fixed
                    .push(CompiledRule::typed(*verdict, text.clone(), anchors).map_err(Error)?);
            }
        }
        let mut rules = sources.rules(user.as_ref(), given.as_ref())?;

        let mut protection = Protection::default();
        places.protect(&mut protection);
        for layer in [&user, &given].into_iter().flatten() {
            protection.add_read_only(&layer.path, "reins's policy");
        }

        let mut settings = Settings { workspace, ..Settings::default() };
        let mut secret_rules = Vec::new();
        let mut weights: Weights = [1.0; _];
        for layer in [user, project, given].into_iter().flatten() {
            for (weight, (_, name)) in weights.iter_mut().zip(filter_names()) {
                *weight = layer.weight(name).unwrap_or(*weight);
            }
            for file in layer.secret_rule_files(&places.home) {
                let read = |path: &Path| yaml::read_text(path).map_err(|error| error.0);
                let loaded = load_gitleaks(&file, &read).map_err(Error)?;
                notices.extend(loaded.notice());
                for file in &loaded.files {
                    protection.add_read_only(file, "part of reins's policy");
                }
                secret_rules.extend(loaded.rules);
            }
            layer.apply(&mut settings, &anchors)?;
        }
        settings.vm |= self.vm;
        for (_, source) in &settings.credential_sources {
            if let CredentialSource::File(file) = source {
                let text = Rule::new(Kind::Read, anchors.pattern_for(&resolve_existing(file)));
                let rule =
                    CompiledRule::new(Verdict::Ask, text.masked(), &anchors).map_err(Error)?;
                sources.fixed.push(rule.clone());
                rules.push(rule);
            }
        }
        for file in &settings.request_rules {
            protection.add_read_only(file, "part of reins's policy");
        }
        if let Some(log_file) = &settings.log_file {
            protection.add_read_only(log_file, "reins's log_file");
        }

        let mut profile = Profile::choose(self.profile.as_deref(), &self.command, places)?;
        if self.is_in_editor {
            profile.prepare_for_editor();
        }
        let mut mcp_servers = McpServer::of_editor(&self.editors_servers, places);
        mcp_servers.extend(McpServer::given(&profile, &self.command, places));
        mcp_servers.extend(McpServer::list(&profile, places, &anchors.base));
        let mut provider_files = Vec::new();
        for (kind, path) in profile.provider_files(places) {
            let path = resolve_existing(&path);
            let text =
                Rule { role: Some(Role::Agent), ..Rule::new(kind, anchors.pattern_for(&path)) };
            let mut rule = CompiledRule::new(Verdict::Allow, text, &anchors).map_err(Error)?;
            rule.reason = Some(format!(
                "it is a credential of the provider that you chose for {}",
                profile.name
            ));
            sources.fixed.push(rule.clone());
            rules.push(rule);
            provider_files.push(path);
        }
        let agent_state = places.expand_all(&profile.state);
        let added_folders = self.added_folders(&profile, places, &mut notices)?;
        notices.extend(profile.proxy_notice(places));
        let planted = Canary::list(places)?;
        let mut canaries = Watchlist::default();
        canaries.add(planted.iter().flat_map(|canary| canary.values.clone()));

        let config = Config {
            layout: layout::build(
                places,
                settings.workspace.as_deref(),
                added_folders,
                &agent_state,
            ),
            read_denied_places: rules
                .iter()
                .flat_map(CompiledRule::read_denied_places)
                .cloned()
                .collect(),
            secrets: Scanner::new(secret_rules),
            canary_files: planted.into_iter().map(|canary| canary.path).collect(),
            destinations: Destinations::load(&anchors),
            ssh_folder: resolve_existing(&places.home.join(".ssh")),
            agent_hosts: AgentHosts::new(&profile, &settings, places, &anchors),
            login_files: places.expand_all(&profile.login.files),
            token_files: places
                .expand_all(&[&profile.login.files[..], &profile.login.settings].concat()),
            private_sockets: places.expand_all(&profile.private_sockets),
            declined: compile_declined(&profile.declined, &anchors).map_err(Error)?,
            declined_at_start: compile_declined(&profile.declined_at_start, &anchors)
                .map_err(Error)?,
            mcp_servers: ServerList::new(mcp_servers),
            provider_files,
            keyring_bus: BusAddress::of_session(places)
                .filter(|_| !profile.login.keyring.is_empty()),
            is_in_editor: self.is_in_editor,
            served_as: self.served_as.clone(),
            role_places: RolePlaces::new(&profile, &agent_state, places, &anchors.base),
            places: places.clone(),
            anchors: anchors.clone(),
            settings,
            profile,
            notices,
            protection,
            weights,
            canaries,
            agent_state,
        };
        let rules = Rules {
            written: rules.into(),
            answers: stored_answers(places, &anchors)?.into(),
            sources: sources.into(),
            anchors,
        };
        let probes = Box::new(NoProbes);
        let policy =
            Policy { config, rules, probes, state: Default::default(), tools: Default::default() };
        note_top_links(&policy);
        Ok(policy)
    }

    /// The folders of `--add-dir`, then those that the agent's own flags and settings add.
    fn added_folders(
        &self,
        profile: &Profile,
        places: &Places,
        notices: &mut Vec<String>,
    ) -> Result<Vec<PathBuf>, Error> {
        let mut folders = Vec::new();
        for typed in &self.added_folders {
            folders.push(added_folder(typed, places)?);
        }
        // Whether a bad one ends the session is for the agent to say.
        let mut in_settings = profile.folders_in_settings(places);
        // A relative one is not there in every project.
        in_settings.retain(|folder| places.expand(folder).exists());
        for typed in profile.added_folders(&self.command).into_iter().chain(in_settings) {
            match added_folder(&typed, places) {
                Ok(folder) => folders.push(folder),
                Err(error) => notices.push(error.to_string()),
            }
        }
        Ok(folders)
    }
}

fn added_folder(typed: &Path, places: &Places) -> Result<PathBuf, Error> {
    let folder = resolve_existing(&places.expand(typed));
    let cause = if !folder.is_dir() {
        "it is not a directory"
    } else if places.home.starts_with(&folder) {
        "it holds your whole home"
    } else {
        return Ok(folder);
    };
    Err(Error(format!("cannot add {} to the workspace: {cause}", typed.display())))
}

/// Deeper symlinks are noticed when they are followed. Those at the top guard their targets from the
/// start, however they are reached.
fn note_top_links(policy: &Policy) {
    const MAX_NAMES: usize = 1000;
    let Some(workspace) = &policy.settings.workspace else { return };
    for entry in workspace.read_dir().into_iter().flatten().flatten().take(MAX_NAMES) {
        let link = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_symlink())
            && policy.is_secret_link(&link)
            && let Some(target) = regular_target(&link)
        {
            policy.note_followed_link(&link, &target);
        }
    }
}

fn default_workspace(places: &Places, notices: &mut Vec<String>) -> Option<PathBuf> {
    let current = places.current.display();
    let Some(workspace) = places.default_workspace() else {
        notices.push(format!(
            "{current} is too wide to be a workspace, so every change asks; use --workspace"
        ));
        return None;
    };
    if workspace != places.current && places.current.join(PROJECT_FILE).exists() {
        notices.push(format!(
            "skipped {current}/{PROJECT_FILE}: the workspace is the repository {}; move the file there, or use `--workspace .`",
            workspace.display()
        ));
    }
    Some(workspace)
}

/// A notice, if a policy was saved with YAML's other ending.
fn misnamed(expected: PathBuf) -> Option<String> {
    let other = expected.with_extension("yml");
    let name = expected.file_name()?.display();
    other.exists().then(|| format!("skipped {}: rename it to {name}", other.display()))
}

fn project_layer(
    workspace: &Path,
    places: &Places,
    notices: &mut Vec<String>,
) -> Result<Option<Layer>, Error> {
    let path = workspace.join(PROJECT_FILE);
    if path.is_file()
        && let Ok(text) = yaml::read_text(&path)
        && stored::is_trusted(places, workspace, &text)
    {
        stored::forget_kept_project_policy(places, workspace);
        return Layer::parse_project(&path, &text).map(Some);
    }
    if let Some(text) = stored::kept_project_policy(places, workspace) {
        notices.push(format!(
            "a run removed or replaced {}; the version that you trusted counts until you run `reins trust` or `reins trust --revoke`",
            path.display()
        ));
        return Layer::parse_project(&path, &text).map(Some);
    }
    if path.symlink_metadata().is_ok() {
        notices.push(format!(
            "skipped {}: it is new or has changed; read it, then run `reins trust`",
            path.display()
        ));
    }
    Ok(None)
}

fn stored_answers(places: &Places, anchors: &Anchors) -> Result<Vec<CompiledRule>, Error> {
    let answers = Answers::of(places, &anchors.base).list()?;
    answers
        .into_iter()
        .map(|(verdict, text)| CompiledRule::new(verdict, text, anchors).map_err(Error))
        .collect()
}
