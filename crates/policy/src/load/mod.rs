//! Reads the layers of policy and the facts about this machine that judging needs.

mod places;
mod schema;
mod stored;
mod yaml;

use std::ffi::OsString;

use std::path::{Path, PathBuf};

pub use places::Places;
pub use schema::{Settings, Size};
pub use stored::{Answers, Canary, trust};

use crate::filters::filter_names;
use crate::layout::resolve_existing;
use crate::pattern::{Anchors, DestinationPattern};
use crate::protection::Protection;
use crate::rule::Rule;
use crate::secrets::{Scanner, Watchlist, parse_gitleaks};
use crate::{Policy, Profile, RuleText, Verdict};
use schema::Layer;

/// The name of a workspace's own policy.
const PROJECT_FILE: &str = "reins.yaml";

/// Why a policy could not be loaded or stored.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn in_file(path: &Path, cause: impl std::fmt::Display) -> Self {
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
    pub rules: Vec<(Verdict, RuleText)>,
    /// The command to be run, which chooses the profile.
    pub command: Vec<OsString>,
}

impl Options {
    /// Loads every layer. Starts no thread.
    pub fn load(&self, places: &Places) -> Result<Policy, Error> {
        let mut notices = Vec::new();
        let here = Anchors { home: places.home.clone(), base: places.current.clone() };
        let user_file = places.config.join("policy.yaml");
        let user = user_file.exists().then(|| yaml::read(&user_file)).transpose()?;
        let given =
            self.file.as_deref().map(|file| yaml::read(&places.current.join(file))).transpose()?;

        let configured =
            [&given, &user].into_iter().flatten().find_map(|layer| layer.workspace(&places.home));
        let workspace = choose_workspace(
            self.workspace.as_deref().map(|path| here.expand(path)).or(configured),
            places,
        )?;
        if workspace.is_none() {
            notices.push(format!(
                "{} is too wide to be a workspace, so every change asks; use --workspace",
                places.current.display()
            ));
        }
        let project = workspace
            .as_deref()
            .map(|workspace| project_layer(workspace, places, &mut notices))
            .transpose()?
            .flatten();
        let anchors = Anchors { base: workspace.clone().unwrap_or(here.base), home: here.home };

        let mut protection = Protection::default();
        places.protect(&mut protection);
        for layer in [&user, &given].into_iter().flatten() {
            protection.add_read_only(&layer.path, "reins's policy");
        }

        let mut settings = Settings { workspace, ..Settings::default() };
        let (mut rules, mut secret_rules, mut weights) = (Vec::new(), Vec::new(), [1.0; 18]);
        for layer in [user, project, given].into_iter().flatten() {
            rules.extend(layer.rules(&anchors)?);
            for (index, (_, name)) in filter_names().enumerate() {
                weights[index] = layer.weight(name).unwrap_or(weights[index]);
            }
            for file in layer.secret_rule_files(&places.home) {
                secret_rules.extend(
                    parse_gitleaks(&yaml::read_text(&file)?)
                        .map_err(|cause| Error::in_file(&file, cause))?,
                );
                protection.add_read_only(&file, "part of reins's policy");
            }
            layer.apply(&mut settings, &places.home)?;
        }
        for (verdict, text) in &self.rules {
            rules.push(Rule::new(*verdict, text.clone(), &anchors).map_err(Error)?);
        }
        settings
            .request_rules
            .iter()
            .for_each(|file| protection.add_read_only(file, "part of reins's policy"));
        if let Some(log_file) = &settings.log_file {
            protection.add_read_only(log_file, "reins's log_file");
        }

        let profile = match &self.profile {
            Some(name) => Profile::named(name)
                .ok_or_else(|| Error(format!("there is no profile `{name}`")))?,
            None => Profile::for_command(&self.command),
        };
        let agent_state = places.expand_all(&profile.state);
        let planted = Canary::list(places)?;
        let mut canaries = Watchlist::default();
        canaries.add(planted.iter().flat_map(|canary| canary.values.clone()));
        let answers = Answers::of(places, &anchors.base).list()?.into_iter();
        let answers: Result<Vec<_>, _> =
            answers.map(|(verdict, text)| Rule::new(verdict, text, &anchors)).collect();

        Ok(Policy {
            layout: places.layout(settings.workspace.as_deref(), &agent_state),
            answers: answers.map_err(Error)?.into(),
            secrets: Scanner::new(secret_rules),
            canary_files: planted.into_iter().map(|canary| canary.path).collect(),
            model_hosts: model_hosts(&profile, places, &anchors),
            private_sockets: places.expand_all(&profile.private_sockets),

            destinations: Default::default(),
            tools: Default::default(),
            state: Default::default(),
            settings,
            profile,
            notices,
            anchors,
            protection,
            rules,
            weights,
            canaries,
            agent_state,
        })
    }
}

fn choose_workspace(chosen: Option<PathBuf>, places: &Places) -> Result<Option<PathBuf>, Error> {
    let Some(chosen) = chosen else {
        return Ok(Some(places.current.clone()).filter(|current| !places.home.starts_with(current)));
    };
    match chosen.is_dir() {
        true => Ok(Some(resolve_existing(&chosen))),
        false => Err(Error(format!("the workspace {} is not a directory", chosen.display()))),
    }
}

fn project_layer(
    workspace: &Path,
    places: &Places,
    notices: &mut Vec<String>,
) -> Result<Option<Layer>, Error> {
    let path = workspace.join(PROJECT_FILE);
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    match yaml::read_text(&path).ok().filter(|text| stored::is_trusted(places, workspace, text)) {
        Some(text) => yaml::parse_project(&path, &text).map(Some),
        None => {
            notices.push(format!(
                "skipped {}: it is new or has changed; read it, then run `reins trust`",
                path.display()
            ));
            Ok(None)
        }
    }
}

fn model_hosts(profile: &Profile, places: &Places, anchors: &Anchors) -> Vec<DestinationPattern> {
    let from_url = |variable: &String| {
        let (scheme, rest) = places.variable(variable)?.to_str()?.split_once("://")?;
        let authority = rest.split(['/', '?']).next()?.rsplit('@').next()?;
        let has_port = authority.rsplit(']').next()?.contains(':');
        Some(if has_port {
            authority.to_owned()
        } else {
            format!("{authority}:{}", if scheme == "http" { 80 } else { 443 })
        })
    };
    let hosts = profile.hosts.iter().cloned().chain(profile.base_urls.iter().filter_map(from_url));
    hosts
        .filter_map(|host| DestinationPattern::parse(&host, anchors, Verdict::Allow).ok())
        .collect()
}
