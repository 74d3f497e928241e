//! Removes what a run made, but for its images and named volumes.

use std::io;
use std::path::Path;

use reins_sys::LogError;
use serde_json::Value;

use super::client::Client;
use super::helpers::{HELPER_LABEL, Helpers};
use super::{Engine, RUN_LABEL};
use crate::address::Address;
use crate::decode::json::{items, text};
use crate::failure::{Failure, Result};
use crate::host::HandBack;

/// How long a container whose data lasts has to shut down.
const STOP_SECONDS: u32 = 3;
const MAX_AT_ONCE: usize = 16;

/// The names of the containers that were removed.
#[derive(Debug, Default)]
pub struct Removed {
    /// Those that were still running.
    pub running: Vec<String>,
    /// The rest.
    pub stopped: Vec<String>,
}

impl Engine {
    /// Removes the run's containers and networks, and journals the last that they changed.
    pub fn finish(&self) -> io::Result<Removed> {
        *self.has_ended.write() = true;
        self.waits.give_up_all();
        let removed = remove_containers(&self.client, RUN_LABEL, &self.run);
        self.record_volume_use();
        for container in self.own_containers() {
            self.wind_down(&container, &mut container.status.lock());
        }
        remove_the_rest(&self.client, &self.run)?;
        Ok(removed?)
    }
}

/// Does the same for a run that was killed. `journal` is called once its containers are gone.
/// `folder` is as in [`EngineSetup`](super::EngineSetup).
pub fn clear_up(
    address: &Address,
    run: &str,
    folder: &Path,
    journal: &dyn Fn(&Removed, HandBack<'_>),
) -> io::Result<Removed> {
    let client = Client::new(address.clone());
    let removed = remove_containers(&client, RUN_LABEL, run)?;
    let helpers = Helpers::new(client.clone(), run, folder);
    journal(&removed, &|top, paths, owners| {
        if top.canonicalize()? != top {
            return Err(io::Error::other(format!("{} has been moved", top.display())));
        }
        helpers.hand_back(top, paths, owners, &|start| start())
    });
    remove_the_rest(&client, run)?;
    Ok(removed)
}

fn remove_containers(client: &Client, label: &str, run: &str) -> Result<Removed> {
    let containers = client.labelled("containers", label, run)?;
    for batch in containers.chunks(MAX_AT_ONCE) {
        std::thread::scope(|scope| {
            let spawn = |container| {
                std::thread::Builder::new().spawn_scoped(scope, move || remove(client, container))
            };
            let threads = batch.iter().map(spawn).collect::<io::Result<Vec<_>>>()?;
            threads.into_iter().try_for_each(|thread| thread.join().unwrap_or(Ok(())))
        })?;
    }
    let mut removed = Removed::default();
    for container in containers {
        let name = text(&container["Names"][0]).trim_start_matches('/').to_owned();
        if is_running(&container) { removed.running.push(name) } else { removed.stopped.push(name) }
    }
    Ok(removed)
}

fn is_running(container: &Value) -> bool {
    matches!(text(&container["State"]), "running" | "paused" | "restarting")
}

fn remove(client: &Client, container: &Value) -> Result<()> {
    let id = text(&container["Id"]);
    let keeps_data = items(&container["Mounts"]).iter().any(|mount| mount["RW"] == true);
    if is_running(container) {
        let seconds = if keeps_data { STOP_SECONDS } else { 0 };
        client.post(&format!("/containers/{id}/stop?t={seconds}")).log_error("stop a container");
    }
    match client.delete(&format!("/containers/{id}?force=1&v=1")) {
        // It is removing itself.
        Ok(_) | Err(Failure::Engine { status: 404 | 409, .. }) => Ok(()),
        Err(failure) => Err(failure),
    }
}

fn remove_the_rest(client: &Client, run: &str) -> Result<()> {
    remove_containers(client, HELPER_LABEL, run)?;
    for (kind, label) in [("networks", RUN_LABEL), ("images", HELPER_LABEL)] {
        for item in client.labelled(kind, label, run)? {
            // One that someone else has begun to use stays.
            client.delete(&format!("/{kind}/{}", text(&item["Id"]))).log_error("clear up");
        }
    }
    Ok(())
}
