//! Describes a command to supervise, and starts it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use reins_control::embedding::{Listener, StartFailure};

use super::{Error, Run};

/// A command to run under reins. Its questions wait for [`Run::answer`], or for any other reviewer.
#[derive(Debug)]
#[must_use]
pub struct Command {
    reins: PathBuf,
    options: Vec<OsString>,
    command: Vec<OsString>,
    directory: Option<PathBuf>,
    variables: Vec<(OsString, OsString)>,
    stdin: Stdio,
    stdout: Stdio,
    stderr: Stdio,
}

impl Command {
    /// Like [`std::process::Command::new`].
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            reins: "reins".into(),
            options: Vec::new(),
            command: vec![program.as_ref().into()],
            directory: None,
            variables: Vec::new(),
            stdin: Stdio::inherit(),
            stdout: Stdio::inherit(),
            stderr: Stdio::inherit(),
        }
    }

    /// Adds an argument for the command.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments for the command.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    /// The directory to start in.
    pub fn current_dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.directory = Some(directory.as_ref().into());
        self
    }

    /// Sets a variable for reins, which passes it on unless it holds a secret.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// The command's standard input.
    pub fn stdin(self, stdin: impl Into<Stdio>) -> Self {
        Self { stdin: stdin.into(), ..self }
    }

    /// The command's standard output.
    pub fn stdout(self, stdout: impl Into<Stdio>) -> Self {
        Self { stdout: stdout.into(), ..self }
    }

    /// The command's standard error.
    pub fn stderr(self, stderr: impl Into<Stdio>) -> Self {
        Self { stderr: stderr.into(), ..self }
    }

    /// The `reins` program to use. By default it is looked up on `PATH`.
    pub fn reins(self, program: impl AsRef<Path>) -> Self {
        Self { reins: program.as_ref().into(), ..self }
    }

    /// The folder that the command may change freely.
    pub fn workspace(self, folder: impl AsRef<Path>) -> Self {
        self.option("--workspace").option(folder.as_ref())
    }

    /// A policy file to apply on top of the user's and the project's.
    pub fn policy(self, file: impl AsRef<Path>) -> Self {
        self.option("--policy").option(file.as_ref())
    }

    /// Allows what a rule covers, such as `connect:example.com`.
    pub fn allow(self, rule: &str) -> Self {
        self.option("--allow").option(rule)
    }

    /// Denies what a rule covers.
    pub fn deny(self, rule: &str) -> Self {
        self.option("--deny").option(rule)
    }

    /// How long a question waits before it is refused.
    pub fn ask_timeout(self, timeout: Duration) -> Self {
        self.option("--ask-timeout").option(timeout.as_secs_f64().to_string())
    }

    /// Adds any other argument of `reins exec`, such as `--stage`.
    pub fn option(mut self, option: impl AsRef<OsStr>) -> Self {
        self.options.push(option.as_ref().into());
        self
    }

    /// Starts the run, and returns once its command is about to begin.
    pub fn spawn(self) -> Result<Run, Error> {
        let listener = Listener::bind()?;
        let mut reins = std::process::Command::new(&self.reins);
        reins.args(["exec", "--report-to", &listener.name]).args(self.options);
        reins.arg("--").args(self.command).envs(self.variables);
        reins.stdin(self.stdin).stdout(self.stdout).stderr(self.stderr);
        if let Some(directory) = self.directory {
            reins.current_dir(directory);
        }
        let mut child =
            reins.spawn().map_err(|cause| Error::Spawn { program: self.reins, cause })?;
        match listener.accept(&mut child)? {
            Some(reports) => Run::follow(child, reports),
            None => Err(Error::Start {
                failure: StartFailure::Configuration,
                message: "reins did not accept its options; its standard error says why".into(),
            }),
        }
    }
}
