//! `reins shell`.

use std::ffi::OsString;
use std::io::{IsTerminal, stdin};
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use reins_session::{Client, Signals};

use super::options::WhichRun;
use crate::output::say;

#[derive(Args)]
pub struct Shell {
    #[command(flatten)]
    which: WhichRun,
    /// A program to run there, and its arguments [default: your shell]
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Shell {
    pub fn run(self) -> Result<ExitCode> {
        let run = self.which.find_live()?;
        let title = run.title();
        ensure!(
            !reins_control::is_suspended(&run),
            "run {title} is suspended; resume it with `fg`"
        );
        let connection = reins_control::socket::connect(&run.shell_socket())
            .map_err(|error| anyhow!("run {title} takes no shells: {error}"))?;
        if self.command.is_empty() && stdin().is_terminal() {
            say(format!("this shell is inside run {title}, and its questions are asked there"));
        }
        let status = Client::new(connection)?.run(self.command, Signals::block()?);
        status.map(ExitCode::from).map_err(|_| anyhow!("run {title} has ended the shell"))
    }
}
