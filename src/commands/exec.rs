//! `reins exec`.

mod for_editor;
mod resume;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use reins_control::embedding::{Report, Sender, StartFailure};
use reins_engine::{Config, Limits, Notice, NoticeSink, Prompting};
use reins_policy::Places;
use reins_sys::LogError;

use self::resume::Resume;
use super::invocation;
use super::options::PolicyArgs;
use super::process_list::hide_server_arguments;
use crate::output::{say, stdout};

const CANNOT_START: u8 = 125;
const NEVER_RAN: [u8; 2] = [126, 127];

#[derive(Args)]
pub struct Exec {
    /// A name for the run, which will do wherever its id does
    #[arg(long)]
    pub name: Option<String>,
    /// What to do with a question [default: wait if there is a terminal or a reviewer, else deny]
    #[arg(long, value_name = "ANSWER")]
    on_ask: Option<OnAsk>,
    /// Allow and record what would be asked about or denied. reins's own controls stay guarded
    #[arg(long, conflicts_with = "on_ask")]
    monitor: bool,
    /// How long a question waits before it is refused
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = seconds)]
    ask_timeout: Duration,
    /// How reads are guarded
    #[arg(long, value_name = "MODE", default_value = "watch")]
    reads: Reads,
    /// How calls are caught
    #[arg(long, env = "REINS_BACKEND", default_value = "auto")]
    backend: Backend,
    /// Pass on a variable, though it holds a secret
    #[arg(long = "env", value_name = "NAME")]
    passed_variables: Vec<String>,
    /// Pass on only basic variables, the profile's and those of --env
    #[arg(long)]
    clean_env: bool,
    /// Show the run a read-only system and a home with only its tools in it
    #[arg(long)]
    isolate: bool,
    /// Run in a guest kernel, with your own tools and a sudo that needs no password
    #[arg(long)]
    vm: bool,
    /// Use a container image as the root: an archive, or a name that Docker or Podman knows. Implies --isolate, unless there is --vm
    #[arg(long)]
    image: Option<OsString>,
    /// Keep changes to the workspace aside, for `reins apply`
    #[arg(long)]
    stage: bool,
    /// Go on from the stage of an earlier run
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
    /// Give the run's servers ports of their own, so that several runs can each listen on 3000
    #[arg(long)]
    private_ports: bool,
    /// Run in the background, and print the run's id
    #[arg(long)]
    detach: bool,
    /// The most processes and threads at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_processes: Option<u32>,
    /// The most memory, such as 4GiB
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<reins_policy::Size>,
    /// End the run after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    max_time: Option<Duration>,
    /// Print no advice and no summary
    #[arg(long, short)]
    quiet: bool,
    /// Send notices and questions to the library at this socket, not to the terminal
    #[arg(long, hide = true, conflicts_with = "detach")]
    report_to: Option<String>,
    /// Report to an editor's relay, and end when that does
    #[arg(long, hide = true, requires = "report_to")]
    editor: bool,
    /// Whether to leave no run behind if nothing happens in it.
    #[arg(skip)]
    pub is_housekeeping: bool,
    /// The name of the MCP server that the command is, for `reins mcp`.
    #[arg(skip)]
    pub served_as: Option<String>,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    /// What runs in place of `command`, for `reins AGENT`.
    #[arg(skip)]
    pub with_added_flags: Option<Vec<OsString>>,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum OnAsk {
    Wait,
    Deny,
    Allow,
}

#[derive(Clone, Copy, ValueEnum)]
enum Reads {
    /// Judge each open, so that a secret can be asked about and tracked
    Watch,
    /// Leave reads to Landlock: faster, but it only hides the credential stores
    Kernel,
}

#[derive(Clone, Copy, ValueEnum)]
enum Backend {
    /// The fastest that works here
    Auto,
    /// Seccomp notifications, from Linux 5.19
    Notify,
    /// Slower, and debuggers do not work under it
    Ptrace,
}

impl Exec {
    pub fn run(self) -> ExitCode {
        match self.supervise() {
            Ok(status) => ExitCode::from(status),
            Err(error) => cannot_start(&error),
        }
    }

    fn supervise(self) -> Result<u8> {
        if let Some(socket) = &self.report_to {
            let sender = Sender::connect(socket, Places::find()?.state)?;
            if self.editor {
                return for_editor::supervise(self.into_config(), sender);
            }
            return Ok(supervise_for_library(self.into_config(), sender));
        }
        if self.is_housekeeping && !self.detach {
            return for_editor::supervise_housekeeping(&self.into_config());
        }
        let sink = self.printer();
        if !self.detach {
            return self.supervise_in_foreground(sink);
        }
        let id = reins_engine::detach(&self.into_config(), sink)?;
        let mut out = stdout();
        writeln!(out, "{id}")?;
        out.flush()?;
        Ok(0)
    }

    fn supervise_in_foreground(self, printer: NoticeSink) -> Result<u8> {
        let is_staged = self.stage || self.resume.is_some();
        let resume = Resume::of(&self.command, self.policy.profile.as_deref(), is_staged);
        let Some(resume) = resume.map(Arc::new) else {
            return Ok(reins_engine::supervise(&self.into_config(), printer)?);
        };
        let observer = resume.clone();
        let sink = Arc::new(move |notice| {
            observer.observe(&notice);
            printer(notice);
        });
        let status = reins_engine::supervise(&self.into_config(), sink)?;
        // This is said under --quiet too, since the agent's own last line is unsafe to follow.
        if !NEVER_RAN.contains(&status) {
            say(format!("resume with: {}", resume.command()));
        }
        Ok(status)
    }

    fn printer(&self) -> NoticeSink {
        let quiet = self.quiet;
        Arc::new(move |notice| match notice {
            Notice::Warning(line) => say(line),
            Notice::Advice(line) | Notice::Summary(line) if !quiet => say(line),
            _ => {}
        })
    }

    fn into_config(self) -> Config {
        let invocation = if self.detach { invocation::typed(&self.command) } else { None };
        hide_server_arguments().report_error("hide the MCP servers from `ps`");
        let mut policy = self.policy.options(self.with_added_flags.unwrap_or(self.command));
        policy.vm = self.vm;
        policy.served_as = self.served_as;
        let on_ask = self.on_ask.map(|on_ask| match on_ask {
            OnAsk::Wait => reins_engine::OnAsk::Wait,
            OnAsk::Deny => reins_engine::OnAsk::Deny,
            OnAsk::Allow => reins_engine::OnAsk::Allow,
        });
        Config {
            policy,
            name: self.name,
            on_ask: if self.monitor { Some(reins_engine::OnAsk::Monitor) } else { on_ask },
            ask_timeout: self.ask_timeout,
            backend: match self.backend {
                Backend::Auto => None,
                Backend::Notify => Some(reins_supervisor::BackendKind::Notify),
                Backend::Ptrace => Some(reins_supervisor::BackendKind::Ptrace),
            },
            reads: match self.reads {
                Reads::Watch => reins_engine::Reads::Watch,
                Reads::Kernel => reins_engine::Reads::Kernel,
            },
            isolate: self.isolate,
            image: self.image,
            stage: self.stage || self.resume.is_some(),
            resume: self.resume,
            private_ports: self.private_ports,
            invocation,
            limits: Limits {
                processes: self.max_processes,
                memory: self.max_memory,
                time: self.max_time,
            },
            passed_variables: self.passed_variables,
            clean_environment: self.clean_env,
            ..Config::default()
        }
    }
}

pub fn cannot_start(error: &anyhow::Error) -> ExitCode {
    say(format!("{error:#}"));
    ExitCode::from(CANNOT_START)
}

fn supervise_for_library(mut config: Config, sender: Sender) -> u8 {
    config.prompting = Prompting::ControlSocket;
    config.on_ask.get_or_insert(reins_engine::OnAsk::Wait);
    let sender = Arc::new(sender);
    let notices = sender.clone();
    let sink = Arc::new(move |notice| {
        notices.send(&match notice {
            Notice::Started(id) => Report::Started(id),
            Notice::Session(_) | Notice::Refusal(_) => return,
            Notice::MaskedServers(_) | Notice::Masker(_) => return,
            Notice::Question(question) => Report::Question(question),
            Notice::Warning(line) | Notice::Advice(line) | Notice::Summary(line) => {
                Report::Message(line)
            }
        });
    });
    reins_engine::supervise(&config, sink).unwrap_or_else(|error| {
        sender.send(&Report::Failed(failure_of(&error), error.to_string()));
        CANNOT_START
    })
}

fn failure_of(error: &reins_engine::Error) -> StartFailure {
    use reins_engine::Error::{LogFile, Policy, Setting, Store, Unsupported};
    match error {
        Store(reins_store::Error::Io(_)) => StartFailure::Setup,
        Policy(_) | Setting(_) | LogFile { .. } | Store(_) => StartFailure::Configuration,
        Unsupported(_) => StartFailure::Unsupported,
        _ => StartFailure::Setup,
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    const TEN_YEARS: f64 = 3e8;
    match text.parse::<f64>() {
        Ok(seconds @ 0.0..=TEN_YEARS) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a number of seconds"),
    }
}
