//! Finds the agent's credentials when the run starts, and takes them out of its environment.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use reins_model::{HostPort, wildcard};
use reins_policy::Policy;
use reins_secrets::{Owner, Slots, Vault, settings_in};
use serde_json::{Map, Value};

use super::entries::{names_variable, served, words};
use super::inline::{hide_argument, hide_servers};
use super::store::read;
use crate::support::{Config, Environment, Reads, set_variable};

/// Stands for each provider's name in a profile's keys.
const PROVIDER: &str = "$PROVIDER";

/// What is known of the agent's credentials at the start.
#[derive(Default)]
pub struct Keys {
    pub(super) vault: Vault,
    /// Whether the agent's hosts are decrypted, so that it can have placeholders.
    pub(super) is_active: bool,
    /// The files to mask. The last name of each may be a wildcard.
    pub(super) files: Vec<PathBuf>,
    /// Whether the agent also gets credentials by a way that reins cannot see.
    pub(super) has_other_source: bool,
    /// The model hosts that only the project or the command line names.
    pub(super) proposed_hosts: Vec<HostPort>,
    /// The MCP servers that an editor gave, as the agent is to have them.
    pub editors_servers: Map<String, Value>,
}

/// A dotted key, and its value.
type Setting = (String, String);

impl Keys {
    /// Puts placeholders into `environment`, also for those of `withheld` that the agent needs.
    pub fn collect(
        config: &Config,
        policy: &Policy,
        environment: &mut Environment,
        withheld: &mut Vec<String>,
        warnings: &mut Vec<String>,
    ) -> Self {
        let login = &policy.profile.login;
        if !policy.profile.is_agent() {
            return Self::default();
        }
        let files = policy.token_files().to_vec();
        let contents = contents_of(&files);
        let settings =
            Vec::from_iter(contents.iter().flat_map(|(file, content)| settings_in(file, content)));
        let arguments = &config.policy.command;
        if let Some(why) = obstacle(policy, &settings, arguments) {
            let name = policy.profile.name;
            warnings.push(format!("{name} gets its real keys and login, because of {why}"));
            return Self {
                editors_servers: config.policy.editors_servers.clone(),
                ..Self::default()
            };
        }

        let mut vault = Vault::new(Slots {
            keys: keys_for_providers(policy, &settings),
            variables: login.variables.clone(),
            unmasked: login.unmasked.clone(),
            servers: served(policy).map(|server| server.name.clone()).collect(),
        });
        let named = settings.iter().filter(|(key, _)| key.to_ascii_lowercase().ends_with("key"));
        let named = named
            .flat_map(|(_, value)| words(value))
            .filter(|name| withheld.iter().any(|known| known == name));
        let variables =
            Vec::from_iter(login.variables.iter().cloned().chain(named.map(str::to_owned)));
        for name in variables {
            if hide_variable(config, policy, &mut vault, &name, Owner::Agent, environment) {
                withheld.retain(|other| *other != name);
            }
        }
        for (name, others) in &login.fallbacks {
            // The others stay withheld, since commands would prefer a placeholder to their own logins.
            let value = others.iter().find_map(|other| std::env::var(other).ok());
            if std::env::var_os(name).is_none()
                && let Some(placeholder) =
                    value.and_then(|value| vault.hide_variable(name, Owner::Agent, value.trim()))
            {
                set_variable(environment, name.into(), placeholder.into());
            }
        }
        withheld.retain(|name| {
            let Some(server) = served(policy).find(|server| names_variable(server, name)) else {
                return true;
            };
            !hide_variable(
                config,
                policy,
                &mut vault,
                name,
                Owner::Server(server.name.clone()),
                environment,
            )
        });
        let mut keys = Self {
            vault,
            is_active: true,
            // Without trapped reads there can be no copy.
            files: if config.reads == Reads::Kernel && !config.isolate {
                Vec::new()
            } else {
                files
            },
            has_other_source: switch_in(&login.other_source_if, &settings, arguments).is_some(),
            ..Self::default()
        };
        keys.editors_servers =
            hide_servers(&mut keys.vault, policy, &config.policy.editors_servers);
        for (file, content) in &contents {
            keys.vault.hide(file, content, &|text| policy.secret_spans(text)).ok();
        }
        keys.note_unmasked(policy, arguments, environment);
        keys
    }

    /// The agent's command, with placeholders in the MCP servers that its arguments list.
    pub fn hide_in_command(&mut self, policy: &Policy, command: &[OsString]) -> Vec<OsString> {
        if !self.is_active {
            return command.to_vec();
        }
        let hide = |word| hide_argument(&mut self.vault, policy, word).unwrap_or(word.clone());
        command.iter().map(hide).collect()
    }

    /// Notes what else the user has given the agent, which may hold a key or name a model host.
    fn note_unmasked(
        &mut self,
        policy: &Policy,
        arguments: &[OsString],
        environment: &Environment,
    ) {
        let profile = &policy.profile;
        let in_project =
            profile.login.project_files.iter().map(|name| policy.places.current.join(name));
        let mut values =
            Vec::from_iter(arguments.iter().map(|word| word.to_string_lossy().into_owned()));
        let mut urls = Vec::from_iter(
            values.iter().filter_map(|word| word.rsplit('=').next()).map(str::to_owned),
        );
        for (file, content) in contents_of(&Vec::from_iter(in_project)) {
            for (key, value) in settings_in(&file, &content) {
                if is_base_url(&key) {
                    urls.push(value.trim().to_owned());
                }
                values.push(value);
            }
        }
        urls.retain(|url| url.starts_with("http://") || url.starts_with("https://"));
        self.proposed_hosts = urls.iter().filter_map(|url| HostPort::from_url(url)).collect();
        let variables = environment.iter().map(|(_, value)| value.to_string_lossy().into_owned());
        for value in values.into_iter().chain(variables) {
            self.vault.add_given(&value);
        }
    }
}

/// Gives the run a placeholder for a variable, unless the user has passed it on by name.
fn hide_variable(
    config: &Config,
    policy: &Policy,
    vault: &mut Vault,
    name: &str,
    owner: Owner,
    environment: &mut Environment,
) -> bool {
    let mut passed = config.passed_variables.iter().chain(&policy.settings.env);
    let is_brokered = policy.settings.credentials.iter().any(|(variable, _)| variable == name);
    let Ok(value) = std::env::var(name) else { return false };
    if is_brokered || passed.any(|pattern| wildcard(pattern, name)) {
        return false;
    }
    let Some(placeholder) = vault.hide_variable(name, owner, value.trim()) else { return false };
    set_variable(environment, name.into(), placeholder.into());
    true
}

fn contents_of(files: &[PathBuf]) -> Vec<(PathBuf, Vec<u8>)> {
    files.iter().filter_map(|file| Some((file.clone(), read(file).ok()?))).collect()
}

/// Why the agent's requests cannot pass through reins's TLS, or its login may not be in a file.
fn obstacle(policy: &Policy, settings: &[Setting], arguments: &[OsString]) -> Option<String> {
    if policy.tunnels_a_model_host() {
        return Some("a model host under `tunnel`".into());
    }
    let mut patterns = policy.profile.login.unmasked_if.clone();
    // reins would check the certificate that the agent was told not to.
    patterns.push("*NODE_TLS_REJECT_UNAUTHORIZED=0".into());
    switch_in(&patterns, settings, arguments)
}

/// The name of the first argument, variable or setting that one of `patterns` matches.
fn switch_in(patterns: &[String], settings: &[Setting], arguments: &[OsString]) -> Option<String> {
    let text = |text: &OsString| text.to_string_lossy().into_owned();
    let variables = std::env::vars_os().map(|(name, value)| (text(&name), text(&value)));
    let assignments =
        variables.chain(settings.iter().cloned()).map(|(name, value)| format!("{name}={value}"));
    let mut all = arguments.iter().map(text).chain(assignments);
    let found = all.find(|each| patterns.iter().any(|pattern| wildcard(pattern, each)))?;
    found.split('=').next().map(str::to_owned)
}

/// The profile's keys, for its own providers and for those whose host the user's settings name.
/// Any other provider's key stays as it is, since reins would not know where it may become real.
fn keys_for_providers(policy: &Policy, settings: &[Setting]) -> Vec<String> {
    let login = &policy.profile.login;
    let with_url = settings.iter().filter(|(key, _)| is_base_url(key));
    let custom = with_url.filter_map(|(key, _)| key.split('.').nth(1));
    let providers = Vec::from_iter(login.providers.iter().map(String::as_str).chain(custom));
    let mut keys = Vec::new();
    for key in &login.keys {
        if key.contains(PROVIDER) {
            keys.extend(providers.iter().map(|provider| key.replace(PROVIDER, provider)));
        } else {
            keys.push(key.clone());
        }
    }
    keys
}

fn is_base_url(key: &str) -> bool {
    let key = key.to_ascii_lowercase().replace(['_', '-'], "");
    key.ends_with("baseurl") || key.ends_with("apibase")
}

/// Whether `path` is one of `files`.
pub fn is_among(files: &[PathBuf], path: &Path) -> bool {
    let path = path.as_os_str().as_encoded_bytes();
    files.iter().map(|file| file.as_os_str().as_encoded_bytes()).any(|file| {
        match file.strip_suffix(b"*") {
            Some(start) => path.starts_with(start),
            None => path == file,
        }
    })
}
