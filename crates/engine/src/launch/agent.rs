//! What the agent is given: its profile's variables, and the hooks that speak to reins.

use std::ffi::{OsStr, OsString};
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use reins_agents::{Dialect, Injection};
use reins_policy::Profile;

use crate::support::{Environment, set_variable, variable};

/// Returns the command to run. The hooks' files go into `folder`, which is made if there are any.
pub fn configure(
    profile: &Profile,
    command: &[OsString],
    folder: &Path,
    environment: &mut Environment,
    warnings: &mut Vec<String>,
) -> Vec<OsString> {
    for (name, value) in &profile.environment {
        if variable(environment, name).is_none() {
            environment.push((name.into(), value.into()));
        }
    }
    let mut command = command.to_vec();
    let Some(dialect) = profile.hooks else { return command };
    match install(dialect, profile.is_adapter(&command), folder, environment) {
        Ok(injection) => {
            for (name, value) in injection.variables {
                set_variable(environment, name, value);
            }
            if let Some(agent) = profile.position_in(&command)
                && let Some(at) = profile.flags_position(&command, agent)
            {
                command.splice(at..at, injection.arguments);
            }
        }
        Err(error) => warnings.push(format!(
            "{} gets no hooks, so checkpoints come from Enter alone: {error}",
            profile.name
        )),
    }
    command
}

fn install(
    dialect: Dialect,
    is_adapter: bool,
    folder: &Path,
    environment: &Environment,
) -> io::Result<Injection> {
    let reins = std::env::current_exe()?;
    let reins = reins.to_str().ok_or_else(|| io::Error::other("the path of reins is not UTF-8"))?;
    DirBuilder::new().mode(0o700).create(folder)?;
    let install = if is_adapter { Dialect::install_for_adapter } else { Dialect::install };
    install(dialect, folder, reins, &|name| variable(environment, name).map(OsStr::to_owned))
}
