//! `reins exec`.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::options::PolicyArgs;
use crate::output::say;
use crate::run::{Caps, OnAsk, Request, supervise};

const CANNOT_START: u8 = 125;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Reads {
    /// Judge each open, so that a secret can be asked about and tracked
    Watch,
    /// Leave reads to Landlock: faster, but it only hides the credential stores
    Kernel,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Backend {
    /// The fastest that works here
    Auto,
    /// Seccomp notifications, from Linux 5.19
    Notify,
    /// Slower, and debuggers do not work under it
    Ptrace,
}

#[derive(Args)]
pub struct Exec {
    /// What to do with a question [default: wait if there is a terminal or a reviewer, else deny]
    #[arg(long, value_name = "ANSWER")]
    on_ask: Option<OnAsk>,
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
    /// Keep changes to the workspace aside, for `reins apply`
    #[arg(long)]
    stage: bool,
    /// Go on from the stage of an earlier run
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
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
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    const TEN_YEARS: f64 = 3e8;
    let seconds = text.parse::<f64>().ok().filter(|seconds| (0.0..=TEN_YEARS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds")
}

impl Exec {
    pub fn run(self) -> ExitCode {
        let request = Request {
            policy: self.policy.options(self.command),
            on_ask: self.on_ask,
            ask_timeout: self.ask_timeout,
            backend: match self.backend {
                Backend::Auto => None,
                Backend::Notify => Some(reins_supervisor::Backend::Notify),
                Backend::Ptrace => Some(reins_supervisor::Backend::Ptrace),
            },
            isolate: self.isolate,
            stage: self.stage || self.resume.is_some(),
            resume: self.resume,
            caps: Caps {
                processes: self.max_processes,
                memory: self.max_memory,
                time: self.max_time,
            },
            kernel_reads: self.reads == Reads::Kernel,
            passed_variables: self.passed_variables,
            clean_environment: self.clean_env,
            quiet: self.quiet,
        };
        let fail = |error: anyhow::Error| {
            say(format!("{error:#}"));
            CANNOT_START
        };
        let run = |on_start: &dyn Fn(&reins_audit::Run)| {
            supervise(&request, on_start).unwrap_or_else(fail)
        };
        ExitCode::from(if self.detach {
            super::detach::detach(run).map_or_else(fail, |()| 0)
        } else {
            run(&|_| {})
        })
    }
}
