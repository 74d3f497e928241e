//! The command line. Each group of commands defines its own arguments.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Supervise an AI coding agent: allow, deny or ask about each thing that could do harm.
#[derive(Parser)]
#[command(name = "reins", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        match self.command {}
    }
}
