//! Puts a relay between an MCP server that starts in the run and its client.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_mcp::{Relay, StrayOutput, Streams};
use reins_model::{Evidence, Principal, Role};
use reins_net::Origin;
use reins_supervisor::Call;
use rustix::fs::{FileType, fstat};

use super::gate::{ServerGate, Tools};
use crate::decide::origin_of;

const STDIN: i32 = 0;
const STDOUT: i32 = 1;
/// How long a client has to read a server's last replies, once the run has ended.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct LocalServers {
    tools: Arc<Tools>,
    relays: Mutex<Vec<Relay>>,
}

impl LocalServers {
    pub fn new(tools: Arc<Tools>) -> Self {
        Self { tools, relays: Mutex::default() }
    }

    /// If the caller is about to become an MCP server, gives it pipes in place of its input and output.
    pub fn relay_for(&self, call: &Call<'_>) -> io::Result<()> {
        let Some(server) = call.principal().server().map(str::to_owned) else { return Ok(()) };
        let is_whole_run = self.tools.run.policy.served_as.is_some();
        let (from_client, to_client) = match (call.copy_fd(STDIN), call.copy_fd(STDOUT)) {
            (Err(rustix::io::Errno::BADF), _) | (_, Err(rustix::io::Errno::BADF)) => return Ok(()),
            (input, output) => (input?, output?),
        };
        if !is_whole_run && !leads_to_agent(&from_client)? {
            return Ok(());
        }
        let (servers_input, to_server) = io::pipe()?;
        let (from_server, servers_output) = io::pipe()?;
        call.replace_fd(STDIN, servers_input.into())?;
        call.replace_fd(STDOUT, servers_output.into())?;

        let client = Origin { principal: Principal::of(Role::Agent).into(), ..origin_of(call) };
        let gate = ServerGate { tools: self.tools.clone(), client, server, is_editors: false };
        let (from_server, to_server) = (from_server.into(), to_server.into());
        let streams = Streams { from_client, to_client, from_server, to_server };
        let stray = if is_whole_run { StrayOutput::ToStandardError } else { StrayOutput::ToClient };
        let relay = Relay::start(streams, Arc::new(gate), stray)?;
        let mut relays = self.relays.lock();
        relays.retain(|other| !other.has_ended());
        relays.push(relay);
        Ok(())
    }

    /// Waits until each client has its last replies.
    pub fn drain(&self) {
        let began = Instant::now();
        while !self.relays.lock().iter().all(Relay::has_ended) && began.elapsed() < DRAIN_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// A server that has no input, or only the run's own, has no client in the run.
fn leads_to_agent(input: &OwnedFd) -> io::Result<bool> {
    let input = fstat(input)?;
    let is_the_runs = fstat(rustix::stdio::stdin())
        .is_ok_and(|own| (own.st_dev, own.st_ino) == (input.st_dev, input.st_ino));
    Ok(!is_the_runs && FileType::from_raw_mode(input.st_mode) != FileType::CharacterDevice)
}
