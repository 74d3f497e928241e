//! Reads the layers of policy, and what judging needs to know about this machine.

mod layout;
mod places;
mod reload;
mod schema;
mod size;
pub(crate) mod stored;
mod write;
pub(crate) mod yaml;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use places::Places;
pub(crate) use reload::RuleSources;
pub use schema::{CredentialSource, Settings};
pub use size::Size;
pub use stored::{Answers, Canary, trust};
pub use write::PolicyFile;

use reins_model::{Kind, Rule, Verdict};

use crate::filters::{Weights, filter_names};
use crate::layout::resolve_existing;
use crate::pattern::Anchors;
use crate::protection::Protection;
use crate::rule::CompiledRule;
use crate::secrets::{Scanner, Watchlist, load_gitleaks};
use crate::{Policy, Profile};
use schema::Layer;

/// The name of a workspace's own policy.
pub(crate) const PROJECT_FILE: &str = "reins.yaml";

/// Why a policy could not be loaded or stored.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(text: String) -> Self {
        Self(text)
    }

    pub(crate) fn in_file(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self(format!("{}: {cause}", path.display()))
    }
}

/// What the command line says about policy.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `--workspace`.
    pub workspace: Option<PathBuf>,
    /// `--policy`.
    pub file: Option<PathBuf>,
    /// `--profile`.
    pub profile: Option<String>,
    /// `--allow`, `--ask` and `--deny`.
    pub rules: Vec<(Verdict, Rule)>,
    /// The command to be run, which chooses the profile.
    pub command: Vec<OsString>,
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

        let profile = Profile::choose(self.profile.as_deref(), &self.command, places)?;
        let agent_state = places.expand_all(&profile.state);
        let planted = Canary::list(places)?;
        let mut canaries = Watchlist::default();
        canaries.add(planted.iter().flat_map(|canary| canary.values.clone()));

        Ok(Policy {
            layout: layout::build(places, settings.workspace.as_deref(), &agent_state),
            read_denied_places: rules
                .iter()
                .flat_map(CompiledRule::read_denied_places)
                .cloned()
                .collect(),
            rules: rules.into(),
            rule_sources: sources.into(),
            answers: stored_answers(places, &anchors)?.into(),
            secrets: Scanner::new(secret_rules),
            canary_files: planted.into_iter().map(|canary| canary.path).collect(),
            model_hosts: profile.model_hosts(places, &anchors),
            private_sockets: places.expand_all(&profile.private_sockets),
            places: places.clone(),
            loaded_at: SystemTime::now(),
            destinations: Default::default(),
            registries: Default::default(),
            history: Default::default(),
            contents: Default::default(),
            tools: Default::default(),
            state: Default::default(),
            settings,
            profile,
            notices,
            anchors,
            protection,
            weights,
            canaries,
            agent_state,
        })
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
        return yaml::parse_project(&path, &text).map(Some);
    }
    if let Some(text) = stored::kept_project_policy(places, workspace) {
        notices.push(format!(
            "a run removed or replaced {}; the version that you trusted counts until you run `reins trust` or `reins trust --revoke`",
            path.display()
        ));
        return yaml::parse_project(&path, &text).map(Some);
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
