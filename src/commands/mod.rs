//! The command line. Each command defines its own arguments.

mod agent;
mod answers;
mod apply;
mod canary;
mod check;
mod check_message;
mod choice;
mod clone;
mod dashboard;
mod detach;
mod diff;
mod doctor;
mod editor;
mod exec;
mod expired;
mod gc;
mod help;
mod init;
mod inside;
mod invocation;
mod learn;
mod log;
mod markdown;
mod mcp;
mod options;
mod process_list;
mod questions;
mod restart;
mod runs;
mod setup;
mod shell;
mod show;
mod staged;
mod undo;
mod verify;
mod view;
mod vm;
mod wording;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use options::NamedRun;

const USAGE: &str = "reins [EXEC OPTIONS] <AGENT> [ARGUMENTS]...\n       reins <COMMAND>";
const AGENTS: &str = "Agents: claude, codex, opencode, copilot, gemini, aider, pi, qwen, cline, and \
    those of your own profiles.\n`reins claude` starts Claude Code with its own prompts off.";

/// Does what the process's arguments say.
pub fn run() -> Result<ExitCode> {
    let arguments = Vec::from_iter(std::env::args_os());
    let first = arguments.get(1).and_then(|word| word.to_str()).unwrap_or("help");
    if first == "help" || Command::has_subcommand(first) {
        let cli = Cli::read(&arguments);
        if let (Command::Show(_) | Command::Diff(_), Some(run)) =
            (&cli.command, options::enclosing_run())
        {
            return view::forward(&run, &arguments[1..]).map(|()| ExitCode::SUCCESS);
        }
        return cli.run();
    }
    match agent::run(&arguments) {
        Ok(Some(status)) => Ok(status),
        Ok(None) => Cli::read(&arguments).run(),
        Err(error) => Ok(exec::cannot_start(&error)),
    }
}

/// Supervise an AI coding agent: allow, deny or ask about each thing that could do harm.
#[derive(Parser)]
#[command(name = "reins", version, max_term_width = 100, override_usage = USAGE, after_help = AGENTS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
// Only the chosen command's arguments are built, which shortens each start.
#[command(defer = true)]
enum Command {
    /// Run a command under supervision
    Exec(exec::Exec),
    /// Supervise an agent for an editor, over the Agent Client Protocol
    Acp(editor::Acp),
    /// Print or write the settings with which editors and shells start agents through reins
    Setup(setup::Setup),
    /// Run one MCP server under supervision, for any client, and judge the calls to its tools
    Mcp(mcp::Mcp),
    /// List the numbered prompts, with their commands, files, commits and refusals
    Show(show::Show),
    /// Mark a point in a live run that `undo --prompt` can go back to
    Checkpoint(inside::Checkpoint),
    /// Say which runs are live or staged here, and what they wait for
    Status,
    /// List this repository's past and live runs
    Runs(runs::Runs),
    /// Show a run's records
    Log(log::Log),
    /// Check that a run's log and saved contents have not been changed
    Verify(verify::Verify),
    /// Show what a run or a prompt changed
    Diff(diff::Diff),
    /// Take back a run, a prompt, a command or a file
    Undo(undo::Undo),
    /// Take back the latest undo
    Redo(undo::Common),
    /// Bring a staged run's changes into the workspace
    Apply(apply::Apply),
    /// Drop a staged run's changes
    Discard(apply::Discard),
    /// Copy a stage, to try two ways from one point
    Clone(clone::CloneStage),
    /// Join a detached run's terminal; Ctrl-] leaves it again
    Attach(NamedRun),
    /// Open a shell inside a live run, under the same verdicts
    Shell(shell::Shell),
    /// Wait for a run to end, and exit as it did
    Wait(NamedRun),
    /// End a run
    Stop(NamedRun),
    /// Start a detached run again, after ending it if it is live
    Restart(restart::Restart),
    /// List the open questions of all live runs
    Pending(questions::Pending),
    /// Answer a question with yes
    Approve(questions::Approve),
    /// Answer a question with no
    Deny(questions::Deny),
    /// Answer the questions of all runs, and watch them work, on one screen
    Review,
    /// Follow, answer and review runs in a browser; prints the address to open
    Dashboard(dashboard::Dashboard),
    /// Add a rule to a live run, with no restart
    Allow(answers::Allow),
    /// List or withdraw lasting answers, also those of live runs
    Answers(answers::Answers),
    /// Explain the verdict on an action, without doing it
    Check(check::Check),
    /// Write a starter policy
    Init(init::Init),
    /// Let the workspace's reins.yaml count, until it changes
    Trust(answers::Trust),
    /// Propose rules from a run's questions and denials
    Learn(learn::Learn),
    /// Plant decoy credentials that no run may send anywhere
    Canary(canary::Plant),
    /// Remove old saved contents
    Gc(gc::Gc),
    /// Prepare what --vm needs, or drop a workspace's guest disk
    #[command(subcommand)]
    Vm(vm::Vm),
    /// Say which protections hold on this machine
    Doctor(doctor::Doctor),
    /// What an agent's hooks run
    #[command(hide = true)]
    Hook { event: String },
    /// Write the manual pages into a folder
    Manual { folder: std::path::PathBuf },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    fn read(arguments: &[OsString]) -> Self {
        let matches = help::grouped(Self::command()).get_matches_from(arguments);
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    fn run(self) -> Result<ExitCode> {
        let done = |result: Result<()>| result.map(|()| ExitCode::SUCCESS);
        match self.command {
            Command::Exec(command) => Ok(command.run()),
            Command::Acp(command) => Ok(command.run()),
            Command::Setup(command) => done(command.run()),
            Command::Mcp(command) => Ok(command.run()),
            Command::Show(command) => done(command.run()),
            Command::Checkpoint(command) => done(command.run()),
            Command::Hook { event } => {
                inside::hook(&event);
                Ok(ExitCode::SUCCESS)
            }
            Command::Status => done(runs::status()),
            Command::Runs(command) => done(command.run()),
            Command::Log(command) => done(command.run()),
            Command::Verify(command) => done(command.run()),
            Command::Diff(command) => done(command.run()),
            Command::Undo(command) => done(command.run()),
            Command::Redo(common) => done(undo::Undo::redo(common).run()),
            Command::Apply(command) => done(command.run()),
            Command::Discard(command) => done(command.run()),
            Command::Clone(command) => done(command.run()),
            Command::Attach(run) => done(detach::attach(&run.which())),
            Command::Shell(command) => command.run(),
            Command::Vm(command) => done(command.run()),
            Command::Wait(run) => detach::wait(&run.which()),
            Command::Stop(run) => done(detach::stop(&run.which())),
            Command::Restart(command) => done(command.run()),
            Command::Doctor(command) => done(command.run()),
            Command::Manual { folder } => {
                done(clap_mangen::generate_to(Self::command(), folder).map_err(Into::into))
            }
            Command::Pending(command) => done(command.run()),
            Command::Approve(command) => done(command.run()),
            Command::Deny(command) => done(command.run()),
            Command::Review => done(questions::review()),
            Command::Dashboard(command) => done(command.run()),
            Command::Allow(command) => done(command.run()),
            Command::Answers(command) => done(command.run()),
            Command::Check(command) => command.run(),
            Command::Init(command) => done(command.run()),
            Command::Trust(command) => done(command.run()),
            Command::Learn(command) => done(command.run()),
            Command::Canary(command) => done(command.run()),
            Command::Gc(command) => done(command.run()),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "reins", &mut script);
                let mut out = crate::output::stdout();
                out.write_all(&script)?;
                out.flush()?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_doc_comment_on_arguments_replaces_the_summary_of_a_command() {
        let summaries = |cli: &clap::Command| {
            let commands = cli.get_subcommands().filter(|command| command.get_name() != "help");
            Vec::from_iter(commands.map(|command| command.get_about().cloned()))
        };
        let mut cli = Cli::command();
        let written = summaries(&cli);
        cli.build();
        assert_eq!(summaries(&cli), written);
    }
}
