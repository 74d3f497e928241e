//! The commands that also work inside a run, where the state folder is out of reach.

use std::io::{stdin, stdout};

use anyhow::Result;
use clap::Args;
use reins_agents::{Request, socket};
use reins_sys::LogError;

use super::options::{WhichRun, enclosing_run};
use crate::output::say;

#[derive(Args)]
pub struct Checkpoint {
    /// What to call it
    label: Vec<String>,
    #[command(flatten)]
    which: WhichRun,
}

impl Checkpoint {
    pub fn run(self) -> Result<()> {
        let id = match enclosing_run() {
            Some(id) => id,
            None => self.which.find_live()?.id().to_owned(),
        };
        socket::send(&id, &Request::Checkpoint(socket::bounded(&self.label.join(" "))))?;
        say(format!("made a checkpoint in run {id}; `reins undo --prompt` goes back to it"));
        Ok(())
    }
}

/// A hook that fails must not disturb the agent, so this reports nothing and always succeeds.
pub fn hook(event: &str) {
    if let Some(run) = enclosing_run() {
        reins_agents::run_hook(&run, event, stdin().lock(), stdout().lock())
            .log_error("run a hook");
    }
}
