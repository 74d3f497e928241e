//! `reins [OPTIONS] AGENT [ARGUMENTS]`: `reins exec`, with the agent's own prompts and sandbox off.
//!
//! AGENT may be the path of its program, which is how an extension calls its process wrapper.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use reins_editors::Extension;
use reins_policy::{Places, Profile};

use super::editor;
use super::exec::Exec;

/// What asks an agent about itself, and starts no session.
const INQUIRIES: [&str; 5] = ["--version", "-v", "-V", "--help", "-h"];

#[derive(Parser)]
#[command(name = "reins", disable_help_flag = true)]
struct AgentCli {
    #[command(flatten)]
    exec: Exec,
}

/// Runs the agent that these arguments name. `None` if they name none.
pub fn run(arguments: &[OsString]) -> Result<Option<ExitCode>> {
    let mut arguments = arguments.to_vec();
    // Codex's extension calls reins in the place of Codex itself.
    if Extension::has_codex_arguments(&arguments[1..]) {
        arguments.insert(1, reins_editors::setup::codex_program(&Places::find()?).into());
    }
    let mut exec = match AgentCli::try_parse_from(&arguments) {
        Ok(AgentCli { exec }) => exec,
        Err(error) if arguments.get(1).is_some_and(|first| is_option(first)) => error.exit(),
        Err(_) => return Ok(None),
    };
    let places = Places::find()?;
    let (program, rest) = (Path::new(&exec.command[0]), &exec.command[1..]);
    let name = program.file_name().unwrap_or_default();
    let is_path = program != name;
    let Some(profile) = find_profile(name, is_path, &places)? else { return Ok(None) };

    let extension = Extension::speaking_to(&profile, rest);
    let mut command = match extension {
        // It takes its sandbox and its prompts from each thread.
        Some(Extension::Codex) => [&[profile.program().into()], rest].concat(),
        _ => profile.command(rest),
    };
    if is_path {
        command[0] = program.into();
    }
    if let Some(extension) = extension {
        let launch = editor::launch(&arguments[1..], &exec, command, profile, places)?;
        return Ok(Some(extension.relay(launch)?.into()));
    }
    let is_inquiry = rest.first().is_some_and(|first| INQUIRIES.iter().any(|word| first == word));
    exec.is_housekeeping =
        is_path && (is_inquiry || profile.flags_position(&exec.command, 0).is_none());
    exec.with_added_flags = Some(command);
    exec.policy.profile.get_or_insert(profile.name.to_owned());
    Ok(Some(exec.run()))
}

/// Whether a first argument can only be an option for an agent's run.
fn is_option(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"--") && INQUIRIES.iter().all(|inquiry| word != *inquiry)
}

/// The agent of this name or, at the end of a path, the one whose program has it.
fn find_profile(name: &OsStr, is_path: bool, places: &Places) -> Result<Option<Profile>> {
    let named = Profile::find(&name.to_string_lossy(), places)?.filter(Profile::is_agent);
    if named.is_some() || !is_path {
        return Ok(named);
    }
    let mut profiles = Profile::agents(places)?.into_iter();
    Ok(profiles.find(|profile| Path::new(profile.program()).file_name() == Some(name)))
}
