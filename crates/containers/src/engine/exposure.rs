//! Deals with a secret that appears under a running container's bind, where no mask can be added.
//!
//! The container is killed, since a paused one would go on when it is told to stop. But a container
//! may make secrets of its own, and Linux does not say who wrote a file. In doubt, the user is told.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use reins_sys::LogError;

use super::Engine;
use super::arrivals::{Arrival, Arrivals, changed_at};
use super::container::Container;
use crate::failure::{Failure, Result};
use crate::host::Exposure;

/// Within this time of closing it, an editor removes the swap file that it makes even to show a secret.
const TEMPORARY_FILE_TIME: Duration = Duration::from_millis(50);

impl Engine {
    /// To be called before the container's covers are checked, so that no secret comes in between.
    pub(super) fn watch_for_secrets(self: &Arc<Self>, container: &Container) -> Result<()> {
        let watch = |top| self.watch_folder(&*self.arrivals()?, top);
        container.guarded_sources().try_for_each(watch).map_err(|error| {
            Failure::Refused(format!("its binds cannot be watched for new secrets: {error}"))
        })
    }

    fn watch_folder(&self, arrivals: &Arrivals, top: &Path) -> io::Result<()> {
        arrivals.watch(top, &|folder| self.host.is_searched_for_secrets(folder))
    }

    /// Its thread starts at the first call.
    fn arrivals(self: &Arc<Self>) -> io::Result<Arc<Arrivals>> {
        let mut known = self.arrivals.lock();
        if let Some(arrivals) = &*known {
            return Ok(arrivals.clone());
        }
        let arrivals = Arc::new(Arrivals::new()?);
        let (engine, followed) = (self.clone(), arrivals.clone());
        std::thread::Builder::new().name("binds".into()).spawn(move || engine.follow(&followed))?;
        Ok(known.insert(arrivals).clone())
    }

    fn follow(self: &Arc<Self>, arrivals: &Arrivals) {
        let everything = || {
            let containers = self.sharing_containers();
            let sources = containers.iter().flat_map(|container| container.guarded_sources());
            sources.map(|source| (source.to_owned(), Arrival::Edited)).collect()
        };
        while self.while_live().is_ok() {
            for (path, arrival) in arrivals.next().unwrap_or_else(everything) {
                self.check_arrival(arrivals, &path, arrival);
            }
        }
    }

    fn sharing_containers(&self) -> Vec<Arc<Container>> {
        let mut containers = self.own_containers();
        containers.retain(|container| container.is_sharing.load(SeqCst));
        containers
    }

    fn check_arrival(self: &Arc<Self>, arrivals: &Arrivals, path: &Path, arrival: Arrival) {
        let containers = self.sharing_containers();
        if !containers.iter().any(|container| container.can_read(path)) {
            return;
        }
        if path.is_dir() {
            if !path.parent().is_some_and(|parent| self.host.is_searched_for_secrets(parent)) {
                return;
            }
            self.watch_folder(arrivals, path).log_error("watch a new folder");
        }
        let mut secrets = self.host.new_secrets(path).log_error("find secrets").unwrap_or_default();
        secrets.retain(|secret| has_settled_content(secret));
        let has_lost_mask = containers.iter().any(|container| container.had_mask_on(path));
        if !secrets.is_empty() && !has_lost_mask {
            std::thread::sleep(TEMPORARY_FILE_TIME);
            secrets.retain(|secret| has_settled_content(secret));
        }
        for secret in secrets {
            let is_in_doubt = self.may_be_containers_work(&secret, arrival, &containers);
            let readers = containers.iter().filter(|container| container.can_read(&secret));
            // A kill returns only once its container has ended.
            std::thread::scope(|scope| {
                for reader in readers {
                    let respond = || self.respond_to(&secret, reader, is_in_doubt);
                    let thread = std::thread::Builder::new().spawn_scoped(scope, respond);
                    thread.log_error("start a thread");
                }
            });
        }
    }

    fn respond_to(self: &Arc<Self>, secret: &Path, reader: &Arc<Container>, is_in_doubt: bool) {
        if is_in_doubt || !self.kill(reader) {
            if self.is_at_work(&reader.id) {
                self.host.report_exposure(&reader.name, secret, Exposure::GoesOn);
            }
        } else if reader.had_mask_on(secret) {
            // Other secrets must not wait for a start.
            let (engine, secret, reader) = (self.clone(), secret.to_owned(), reader.clone());
            let thread = std::thread::Builder::new().name("container".into());
            thread.spawn(move || engine.mask_again(&secret, &reader)).log_error("start a thread");
        } else {
            self.host.report_exposure(&reader.name, secret, Exposure::KilledUntilCreated);
        }
    }

    /// A start mounts the mask again. Only a restart policy says that a second start does no harm.
    fn mask_again(self: &Arc<Self>, secret: &Path, container: &Arc<Container>) {
        if let Ok(_live) = self.while_live() {
            self.settle(container);
        }
        let may_restart = container.status.lock().restarts_after_failure();
        let exposure = if may_restart && self.restart(container) {
            Exposure::Restarted
        } else {
            Exposure::KilledUntilStarted
        };
        self.host.report_exposure(&container.name, secret, exposure);
    }

    fn kill(&self, container: &Container) -> bool {
        self.waits.give_up(&container.id);
        let kill = || self.client.post(&format!("/containers/{}/kill", container.id)).is_ok();
        // It may be just starting.
        kill() || {
            let _started = container.status.lock();
            kill()
        }
    }

    fn may_be_containers_work(
        &self,
        secret: &Path,
        arrival: Arrival,
        containers: &[Arc<Container>],
    ) -> bool {
        // No container can replace what it has a mask on.
        let mut writers =
            containers.iter().filter(|each| each.can_write(secret) && !each.had_mask_on(secret));
        let is_during_command = changed_at(secret).is_some_and(|at| self.waits.was_in_command(at));
        // What another user creates is known to be a container's, and never gets here.
        writers.any(|writer| {
            arrival == Arrival::Edited || is_during_command || self.may_act_as_user(writer)
        })
    }

    /// Whether one of its processes is the user's. On a rootless engine all are, and those in a
    /// virtual machine cannot be seen.
    fn may_act_as_user(&self, container: &Container) -> bool {
        let is_inside = |process: &std::fs::DirEntry| {
            let groups = std::fs::read_to_string(process.path().join("cgroup"));
            groups.is_ok_and(|groups| groups.contains(&container.id))
        };
        let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let owners = processes.filter(is_inside).filter_map(|process| process.metadata().ok());
        let owners = Vec::from_iter(owners.map(|metadata| metadata.uid()));
        owners.is_empty() || owners.contains(&rustix::process::geteuid().as_raw())
    }
}

/// A file that is still open comes up again when it is closed.
fn has_settled_content(path: &Path) -> bool {
    let Ok(file) = reins_sys::file::open_regular(path) else { return path.exists() };
    file.metadata().is_ok_and(|metadata| metadata.len() > 0)
        && reins_sys::file::has_writers(file.as_fd()) != Ok(true)
}
