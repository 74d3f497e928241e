//! `reins acp`, and the options that every relay for an editor passes on to its runs.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use reins_editors::Launch;
use reins_policy::{Places, Profile};
use reins_sys::LogError;

use super::exec::{Exec, cannot_start};
use super::process_list::hide_server_arguments;

/// These name a path, and a run starts in its session's folder.
const PATH_OPTIONS: [&str; 3] = ["--policy", "--add-dir", "--workspace"];

#[derive(Args)]
#[command(
    override_usage = "reins acp [OPTIONS] <AGENT> [ARGUMENTS]...\n       reins acp [OPTIONS] -- <COMMAND>..."
)]
pub struct Acp {
    #[command(flatten)]
    exec: Exec,
}

impl Acp {
    pub fn run(self) -> ExitCode {
        self.relay().map_or_else(|error| cannot_start(&error), ExitCode::from)
    }

    fn relay(self) -> Result<u8> {
        let places = Places::find()?;
        let arguments = Vec::from_iter(std::env::args_os().skip(2));
        let typed = &self.exec.command;
        let options = &arguments[..arguments.len().saturating_sub(typed.len())];
        refuse(options, "--workspace", "each session's folder is its workspace")?;
        for option in ["--name", "--resume"] {
            refuse(options, option, "it is for one run, and each folder has its own")?;
        }
        let (profile, command) = if options.last().is_some_and(|word| word == "--") {
            let profile = Profile::choose(self.exec.policy.profile.as_deref(), typed, &places)?;
            (profile, typed.iter().map(|word| anchored(word, &places.current)).collect())
        } else {
            let name = typed[0].to_string_lossy();
            let profile = Profile::find(&name, &places)?.with_context(|| {
                format!("there is no agent `{name}`; for any other, write `reins acp -- COMMAND`")
            })?;
            let command = profile.acp_command(&typed[1..], &places).map_err(|why| anyhow!(why))?;
            (profile, command)
        };
        let launch = launch(&arguments, &self.exec, command, profile, places)?;
        Ok(reins_editors::relay_acp(launch)?)
    }
}

/// `arguments` are the options of `exec`, and then its command.
pub fn launch(
    arguments: &[OsString],
    exec: &Exec,
    command: Vec<OsString>,
    profile: Profile,
    places: Places,
) -> Result<Launch> {
    let typed = &arguments[..arguments.len().saturating_sub(exec.command.len())];
    refuse(typed, "--detach", "the run needs the editor's streams")?;
    let mut options = Vec::new();
    for word in typed.iter().filter(|word| *word != "--") {
        let joined = word.to_str().and_then(|word| word.split_once('='));
        match joined.filter(|(option, _)| PATH_OPTIONS.contains(option)) {
            Some((option, path)) => options.extend([option.into(), path.into()]),
            None => options.push(word.clone()),
        }
        if let [.., option, path] = &mut options[..]
            && PATH_OPTIONS.iter().any(|known| option == known)
        {
            *path = places.expand(Path::new(path)).into();
        }
    }
    if exec.policy.profile.is_none() {
        options.extend(["--profile".into(), profile.name.into()]);
    }
    hide_server_arguments().report_error("hide the MCP servers from `ps`");
    Ok(Launch { options, command, profile, places })
}

fn refuse(options: &[OsString], option: &str, why: &str) -> Result<()> {
    let is_given = |word: &OsString| word.to_string_lossy().split('=').next() == Some(option);
    ensure!(!options.iter().any(is_given), "{option} does not work in an editor: {why}");
    Ok(())
}

/// The full path, if the word is the relative path of a file, such as `./agent` or `agent.py`.
fn anchored(word: &OsString, current: &Path) -> OsString {
    let file = current.join(word);
    let is_path = word.to_string_lossy().contains(['/', '.']) && file.is_file();
    if is_path { file.into() } else { word.clone() }
}
