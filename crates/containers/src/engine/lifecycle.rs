//! Follows a container that has binds or ports, from its start until it stops.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use reins_sys::LogError;
use serde_json::Value;

use super::Engine;
use super::container::{Container, Ports, Status};
use super::targets::Purpose;
use super::waits::Waiting;
use crate::decode::json::{items, text};
use crate::failure::{Result, optional};
use crate::host::{Owners, Period};

const FIRST_RESTART_DELAY: Duration = Duration::from_millis(100);
const MAX_RESTART_DELAY: Duration = Duration::from_secs(60);
/// The exit statuses of a container that someone has stopped or killed.
const STOPPED_BY_SIGNAL: [i64; 2] = [137, 143];

impl Engine {
    /// Calls `send`, which has the engine start the container.
    pub(crate) fn start<T>(
        self: &Arc<Self>,
        container: &Arc<Container>,
        send: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let _live = self.while_live()?;
        let send = || send().inspect(|_| self.begin_volume_use(container));
        if !container.is_followed() {
            return self.with_binds(container, Purpose::Start, send);
        }
        let mut status = container.status.lock();
        status.is_stopped_by_request = false;
        let outcome = self
            .watch_for_secrets(container)
            .and_then(|()| self.open_ports(container, &mut status))
            .and_then(|()| self.with_binds(container, Purpose::Start, send));
        self.catch_up_with(container, &mut status);
        if outcome.is_ok() && !status.is_watched {
            let (engine, container) = (self.clone(), container.clone());
            let watcher = std::thread::Builder::new().name("container".into());
            watcher.spawn(move || engine.watch(&container))?;
            status.is_watched = true;
        }
        outcome
    }

    /// Calls `send`, which has the engine copy to or from the container. [`Engine::settle`] must follow.
    pub(crate) fn copy<T>(
        &self,
        container: &Container,
        purpose: Purpose,
        send: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let _live = self.while_live()?;
        let _status = container.status.lock();
        self.with_binds(container, purpose, send)
    }

    /// Journals what the container has changed so far, and clears up after it if it has stopped.
    pub(crate) fn settle(&self, container: &Container) {
        if container.is_followed() {
            let is_running = self.catch_up_with(container, &mut container.status.lock());
            if is_running && container.is_sharing.load(SeqCst) {
                self.record_changes_of(None, self.waits.period_of(&container.id));
            }
        }
    }

    /// Journals what the run's containers have changed so far.
    pub fn record_changes(&self) {
        self.record_changes_of(None, Period::Background);
    }

    fn record_changes_of(&self, ended: Option<&str>, period: Period) {
        let hand_back = |top: &_, paths: &_, owners| self.hand_back(top, paths, owners);
        self.host.record_changes(ended, period, &hand_back);
    }

    /// Notes that the run waits for a command in the container. What has changed so far is not
    /// that command's work, so it is journalled first. [`Engine::settle`] must follow.
    pub(crate) fn begin_wait(&self, container: &Container) -> Option<Waiting<'_>> {
        if !container.binds.iter().any(|bind| bind.is_writable) {
            return None;
        }
        // Containers that are run side by side count as one command.
        let joined = self.waits.earliest_short().filter(|_| !container.is_sharing.load(SeqCst));
        if joined.is_none() {
            self.record_changes();
        }
        Some(self.waits.begin(&container.id, joined.unwrap_or_else(Instant::now)))
    }

    fn hand_back(&self, top: &Path, paths: &[PathBuf], owners: Owners) -> io::Result<()> {
        self.helpers.hand_back(top, paths, owners, &|start| self.with_path_fixed(top, start))
    }

    fn open_ports(&self, container: &Container, status: &mut Status) -> Result<()> {
        if let (Ports::Forwarded(bindings), None) = (&container.ports, &status.forwarder) {
            let id = status.forwarder.insert(self.helpers.create_forwarder(container, bindings)?);
            *container.forwarded.lock() = self.helpers.start_forwarder(id, container)?;
            self.set_own_ports(status, own_ports(container, &container.forwarded.lock()));
        }
        Ok(())
    }

    /// Returns whether it is running.
    fn catch_up_with(&self, container: &Container, status: &mut Status) -> bool {
        // If the engine does not answer, the container is taken to go on.
        let details = optional(self.client.inspect("containers", &container.id));
        let Some(details) = details.log_error("inspect a container") else { return true };
        let Some(details) = details.filter(|details| details["State"]["Running"] == true) else {
            self.wind_down(container, status);
            return false;
        };
        if status.forwarder.is_some() {
            self.helpers
                .aim_forwarder(container, &details)
                .log_error("forward a container's ports");
        } else {
            self.set_own_ports(status, own_ports(container, &details["NetworkSettings"]["Ports"]));
        }
        true
    }

    pub(super) fn wind_down(&self, container: &Container, status: &mut Status) {
        if let Some(forwarder) = status.forwarder.take() {
            *container.forwarded.lock() = Value::Null;
            self.helpers.remove_helper(&forwarder);
        }
        self.set_own_ports(status, Vec::new());
        if container.is_sharing.swap(false, SeqCst) {
            self.record_changes_of(Some(&container.id), self.waits.period_of(&container.id));
        }
    }

    fn set_own_ports(&self, status: &mut Status, ports: Vec<(u16, u16)>) {
        for (port, _) in status.own_ports.iter().filter(|old| !ports.contains(old)) {
            self.host.set_own_port(*port, None);
        }
        for (port, real) in ports.iter().filter(|new| !status.own_ports.contains(new)) {
            self.host.set_own_port(*port, Some(*real));
        }
        status.own_ports = ports;
    }

    fn watch(self: &Arc<Self>, container: &Arc<Container>) {
        let mut restarts = 0;
        loop {
            let waited = self.client.wait(&container.id);
            let Ok(live) = self.while_live() else { return };
            let mut status = container.status.lock();
            let is_running = self.catch_up_with(container, &mut status);
            let must_restart = !is_running
                && waited.as_ref().is_ok_and(|code| is_due_to_restart(&status, *code, restarts));
            if !must_restart && (!is_running || waited.is_err()) {
                status.is_watched = false;
                return;
            }
            drop((status, live));
            std::thread::sleep(
                MAX_RESTART_DELAY.min(FIRST_RESTART_DELAY * (1 << restarts.min(10))),
            );
            if must_restart {
                restarts += 1;
                self.restart(container);
            }
        }
    }

    /// Returns whether it has started.
    pub(super) fn restart(self: &Arc<Self>, container: &Arc<Container>) -> bool {
        if container.status.lock().is_stopped_by_request {
            return false;
        }
        let start = || self.client.post(&format!("/containers/{}/start", container.id));
        let has_started = self.start(container, start).log_error("restart a container").is_some();
        if !has_started {
            container.status.lock().is_stopped_by_request = true;
        }
        has_started
    }
}

fn is_due_to_restart(status: &Status, exit_status: Option<i64>, restarts: u32) -> bool {
    let Some(exit_status) = exit_status else { return false };
    if status.is_stopped_by_request || STOPPED_BY_SIGNAL.contains(&exit_status) {
        return false;
    }
    let limit = status.restart_policy["MaximumRetryCount"].as_u64().filter(|limit| *limit > 0);
    match text(&status.restart_policy["Name"]) {
        "always" | "unless-stopped" => true,
        "on-failure" => exit_status != 0 && limit.is_none_or(|limit| u64::from(restarts) < limit),
        _ => false,
    }
}

/// See [`Status::own_ports`]. `published` is as `inspect` gives it.
fn own_ports(container: &Container, published: &Value) -> Vec<(u16, u16)> {
    let mut own = Vec::new();
    for (port, bindings) in published.as_object().into_iter().flatten() {
        let is_local = |binding: &&Value| {
            port.ends_with("/tcp") && matches!(text(&binding["HostIp"]), "127.0.0.1" | "0.0.0.0")
        };
        let local = items(bindings).iter().filter(is_local);
        let real =
            Vec::from_iter(local.filter_map(|binding| text(&binding["HostPort"]).parse().ok()));
        own.extend(real.iter().map(|&real| (real, real)));
        let private = container.private_ports.iter().filter(|(private, _)| private == port);
        own.extend(private.filter_map(|(_, asked)| Some((*asked, *real.first()?))));
    }
    own
}
