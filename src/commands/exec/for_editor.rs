//! The runs that an editor starts.

use std::collections::HashSet;
use std::io::BufRead;
use std::sync::{Arc, OnceLock, Weak};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use reins_control::embedding::{Report, Sender, StartFailure};
use reins_engine::{Config, MaskSecrets, Notice, OnAsk, Prompting};
use reins_policy::Places;
use reins_store::Runs;
use reins_sys::LogError;

use crate::output::say;

/// How many different refusals a conversation shows. `reins log` has them all.
const MAX_REFUSALS: usize = 200;

/// Supervises an agent for the relay at the other end of `relay`.
pub fn supervise(mut config: Config, relay: Sender) -> Result<u8> {
    // The editor may kill its own process group, and its terminal is not the agent's.
    rustix::process::setsid().log_error("start a session");
    let mut line = String::new();
    relay.incoming()?.read_line(&mut line)?;
    config.policy.editors_servers = serde_json::from_str(&line)?;
    config.policy.is_in_editor = true;
    config.prompting = Prompting::ControlSocket;
    config.on_ask.get_or_insert(OnAsk::Wait);

    let reporter =
        Arc::new(Reporter { relay, masker: OnceLock::new(), refusals: Mutex::default() });
    let sink = reporter.clone();
    let status = reins_engine::supervise(&config, Arc::new(move |notice| sink.report(notice)));
    Ok(status.inspect_err(|error| {
        reporter.relay.send(&Report::Failed(StartFailure::Setup, error.to_string()));
    })?)
}

struct Reporter {
    relay: Sender,
    masker: OnceLock<Weak<dyn MaskSecrets>>,
    /// Those that have been shown, since a program may try the same thing many times.
    refusals: Mutex<HashSet<String>>,
}

impl Reporter {
    fn report(self: &Arc<Self>, notice: Notice) {
        match notice {
            Notice::Started(id) => {
                self.clone().serve_relay(&id).log_error("watch the relay");
                self.relay.send(&Report::Started(id));
            }
            Notice::MaskedServers(servers) => self.relay.send(&Report::MaskedServers(servers)),
            Notice::Masker(masker) => drop(self.masker.set(masker)),
            Notice::Question(question) => self.relay.send(&Report::Question(question)),
            Notice::Warning(line) => {
                say(&line);
                self.relay.send(&Report::Message(line));
            }
            Notice::Refusal(line) if self.is_new(&line) => self.relay.send(&Report::Message(line)),
            Notice::Summary(line) => say(line),
            _ => {}
        }
    }

    fn is_new(&self, refusal: &str) -> bool {
        let mut refusals = self.refusals.lock();
        refusals.len() < MAX_REFUSALS && refusals.insert(refusal.to_owned())
    }

    /// Masks what the relay sends, and then ends the run: an editor may kill the relay outright.
    fn serve_relay(self: Arc<Self>, id: &str) -> Result<()> {
        let incoming = self.relay.incoming()?;
        let run = Runs::new(Places::find()?.state).find(id)?;
        std::thread::Builder::new().name("relay".into()).spawn(move || {
            for line in incoming.lines().map_while(Result::ok) {
                self.mask(&line).log_error("mask the editor's secrets");
            }
            reins_control::stop(&run).log_error("stop the run");
        })?;
        Ok(())
    }

    fn mask(&self, line: &str) -> Result<()> {
        let masker = self.masker.get().and_then(Weak::upgrade).context("the run has ended")?;
        self.relay.send(&Report::Masked(masker.mask(serde_json::from_str(line)?)));
        Ok(())
    }
}

/// Supervises one of the short commands with which an extension looks after its agent.
pub fn supervise_housekeeping(config: &Config) -> Result<u8> {
    let runs = Runs::new(Places::find()?.state);
    let id = Arc::new(OnceLock::new());
    let started = id.clone();
    let sink = Arc::new(move |notice| match notice {
        Notice::Started(id) => drop(started.set(id)),
        Notice::Warning(line) | Notice::Summary(line) => say(line),
        _ => {}
    });
    let status = reins_engine::supervise(config, sink)?;
    if let Some(id) = id.get() {
        runs.find(id).and_then(|run| run.remove_if_uneventful()).log_error("remove the run");
    }
    Ok(status)
}
