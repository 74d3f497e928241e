//! `reins mcp`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::anyhow;
use clap::Args;

use super::exec::{Exec, cannot_start};
use super::options::enclosing_run;
use crate::output::say;

/// Programs that only start the server which one of their arguments names.
const LAUNCHERS: [&str; 14] = [
    "bun", "bunx", "deno", "dlx", "docker", "node", "npx", "pipx", "pnpm", "python", "python3",
    "run", "uv", "uvx",
];

#[derive(Args)]
#[command(mut_arg("name", |name| name.help("What rules call the server [default: its program or package]")))]
#[command(mut_arg("detach", |detach| detach.hide(true).conflicts_with("command")))]
pub struct Mcp {
    #[command(flatten)]
    exec: Exec,
}

impl Mcp {
    pub fn run(self) -> ExitCode {
        let Self { mut exec } = self;
        if enclosing_run().is_some() {
            return start_in_this_run(&exec.command);
        }
        // Several clients may each start the server, so the run itself gets no name.
        exec.served_as = Some(exec.name.take().unwrap_or_else(|| name_in(&exec.command)));
        exec.run()
    }
}

/// The run that the client is in judges the server already.
fn start_in_this_run(command: &[OsString]) -> ExitCode {
    say("this server joins its client's run, whose options count in place of those of `reins mcp`");
    let error = Command::new(&command[0]).args(&command[1..]).exec();
    cannot_start(&anyhow!("cannot run {}: {error}", command[0].display()))
}

/// The name of the program, script or package that a command starts.
fn name_in(command: &[OsString]) -> String {
    let words = command.iter().map(|word| word.to_string_lossy());
    let names = words.filter(|word| !word.starts_with('-')).filter_map(|word| {
        let name = Path::new(&*word).file_name()?.to_str()?;
        // What follows is a version or an extension.
        name.split(['@', '.', ':', '=']).next().map(str::to_owned)
    });
    let mut names = names.filter(|name| !name.is_empty() && !LAUNCHERS.contains(&name.as_str()));
    names.next().unwrap_or_else(|| "server".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_named_after_what_its_launcher_starts() {
        for (command, name) in [
            ("npx -y @modelcontextprotocol/server-memory@1.2.0", "server-memory"),
            ("uvx mcp-server-git --repository .", "mcp-server-git"),
            ("/usr/bin/python3.11 /srv/rows.py", "rows"),
            ("node", "server"),
        ] {
            assert_eq!(name_in(&Vec::from_iter(command.split(' ').map(OsString::from))), name);
        }
    }
}
