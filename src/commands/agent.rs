//! `reins [OPTIONS] AGENT [ARGUMENTS]`: `reins exec`, with the agent's own prompts and sandbox off.

use std::ffi::OsString;

use anyhow::Result;
use clap::Parser;
use reins_policy::{Places, Profile};

use super::exec::Exec;

#[derive(Parser)]
#[command(name = "reins", disable_help_flag = true)]
struct AgentCli {
    #[command(flatten)]
    exec: Exec,
}

/// The run that these arguments ask for. `None` if they do not name an agent.
pub fn parse(arguments: &[OsString]) -> Result<Option<Exec>> {
    let Ok(AgentCli { mut exec }) = AgentCli::try_parse_from(arguments) else { return Ok(None) };
    let name = exec.command[0].to_string_lossy().into_owned();
    let Some(profile) = Profile::find(&name, &Places::find()?)?.filter(Profile::is_agent) else {
        return Ok(None);
    };
    exec.with_added_flags = Some(profile.command(&exec.command[1..]));
    exec.policy.profile.get_or_insert(name);
    Ok(Some(exec))
}
