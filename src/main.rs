//! The `reins` command: arguments, output and exit codes.

mod commands;
mod diagnostics;
mod output;
mod parts;

use std::process::ExitCode;

fn main() -> ExitCode {
    if let Some(status) = parts::play(&Vec::from_iter(std::env::args_os())) {
        return status;
    }
    diagnostics::start();
    match commands::run() {
        Ok(status) => status,
        // A reader that has seen enough, such as `head`, is no failure.
        Err(error) if output::is_closed_output(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::say(format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
