//! Fetches the values of the policy's `credentials`, once, before the run starts.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use reins_net::Configured;
use reins_policy::{CredentialSource, Policy};
use reins_secrets::{Finder, MIN_WIRE_LENGTH, Meant};

use crate::support::Error;

pub fn fetch(policy: &Policy) -> Result<Vec<Configured>, Error> {
    let mut credentials = Vec::new();
    for (variable, hosts) in policy.settings.credentials.clone() {
        let real = value_of(&variable, policy)
            .map_err(|cause| Error::Setting(format!("credentials: {variable} {cause}")))?;
        credentials.push(Configured {
            variable,
            real,
            hosts: Arc::new(move |to| hosts.cover(&to)),
        });
    }
    Ok(credentials)
}

/// An error is the cause, as a phrase. It never holds the value.
fn value_of(variable: &str, policy: &Policy) -> Result<String, String> {
    let source = policy.settings.credential_sources.iter().rfind(|(name, _)| name == variable);
    let (value, absence) = match source.map(|(_, source)| source) {
        Some(CredentialSource::Command(command)) => {
            (output_of(command)?, "got nothing from its command".into())
        }
        Some(CredentialSource::File(file)) => {
            (setting_in(file, variable, policy)?, format!("is not a secret in {}", file.display()))
        }
        _ => (std::env::var(variable).unwrap_or_default(), "is not set".into()),
    };
    if value.len() < MIN_WIRE_LENGTH {
        return Err(format!("{absence}, or has fewer than {MIN_WIRE_LENGTH} characters"));
    }
    Ok(value)
}

fn output_of(command: &str) -> Result<String, String> {
    let mut shell = Command::new("/bin/sh");
    // An earlier run may have left settings in the workspace that the command would obey.
    shell.args(["-c", command]).current_dir(std::env::home_dir().unwrap_or("/".into()));
    let output = shell.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| format!("has a command that cannot start: {error}"))?;
    if !output.status.success() {
        return Err(format!("has a command that failed ({})", output.status));
    }
    // As with `pass`, any further lines are notes.
    Ok(String::from_utf8_lossy(&output.stdout).trim().lines().next().unwrap_or_default().to_owned())
}

fn setting_in(file: &Path, name: &str, policy: &Policy) -> Result<String, String> {
    let unreadable = |cause: String| format!("cannot be read from {}: {cause}", file.display());
    let content = std::fs::read(file).map_err(|error| unreadable(error.to_string()))?;
    let secrets =
        Finder::new(file, Meant::ForSecrets).secrets(&content, &|text| policy.secret_spans(text));
    let secrets = secrets.map_err(|error| unreadable(error.to_string()))?;
    let last = secrets.iter().rfind(|secret| secret.name() == name && !secret.is_in_comment());
    Ok(last.map(reins_secrets::Secret::value).unwrap_or_default())
}
