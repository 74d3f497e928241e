//! Makes sure that the engine mounts what was judged. It looks each source up anew, by its path,
//! whenever it starts a container or copies to or from one.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use reins_sys::LogError;

use super::Engine;
use super::container::{Bind, Container};
use crate::failure::{Failure, Result};
use crate::host::{BindPlan, CoverKind};

impl Engine {
    /// Calls `mount`, which has the engine mount the container's binds, if they are still safe.
    pub(super) fn with_binds<T>(
        &self,
        container: &Container,
        mount: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if container.binds.is_empty() {
            return mount();
        }
        if container.is_sharing.load(SeqCst) {
            self.host.catch_up();
        } else {
            self.host.share(&container.id, &container.shared_files()).map_err(Failure::Refused)?;
            container.is_sharing.store(true, SeqCst);
        }
        self.with_paths_fixed(&container.mounted_paths(), &container.id, || {
            container.binds.iter().try_for_each(|bind| self.check_covers(bind))?;
            mount()
        })
    }

    /// Calls `mount` while neither the run nor a container other than `own_id` can put a symlink
    /// on the way to one of `paths`.
    pub(super) fn with_paths_fixed<T>(
        &self,
        paths: &[&Path],
        own_id: &str,
        mount: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut mount = Some(mount);
        let mut outcome = Err(Failure::Refused("its binds cannot be checked".into()));
        self.host.with_names_fixed(&mut || {
            let Some(mount) = mount.take() else { return };
            let mut paused = Vec::new();
            outcome = self
                .pause_those_in_the_way(paths, own_id, &mut paused)
                .and_then(|()| paths.iter().try_for_each(|path| check_unmoved(path)))
                .and_then(|()| mount());
            for id in paused {
                self.client
                    .post(&format!("/containers/{id}/unpause"))
                    .log_error("resume a container");
            }
        });
        outcome
    }

    fn pause_those_in_the_way(
        &self,
        paths: &[&Path],
        own_id: &str,
        paused: &mut Vec<String>,
    ) -> Result<()> {
        for other in self.own_containers() {
            let is_in_the_way = other.id != own_id
                && other.is_sharing.load(SeqCst)
                && paths.iter().any(|path| other.could_redirect(path));
            if !is_in_the_way {
                continue;
            }
            match self.client.post(&format!("/containers/{}/pause", other.id)) {
                Ok(_) => paused.push(other.id.clone()),
                Err(failure) if self.is_at_work(&other.id) => return Err(failure),
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn is_at_work(&self, id: &str) -> bool {
        let details = self.client.inspect("containers", id);
        details.is_ok_and(|details| details["State"]["Status"] == "running")
    }

    /// A container's mounts cannot change, so a secret that has appeared since cannot be covered.
    fn check_covers(&self, bind: &Bind) -> Result<()> {
        let Some(covers) = &bind.covers else { return Ok(()) };
        let BindPlan::Guarded(needed) = self.host.plan_bind(&bind.source, false)? else {
            return Err(changed(&bind.source));
        };
        let is_replaced = |path: &Path| {
            covers
                .iter()
                .any(|cover| cover.path == path && matches!(cover.kind, CoverKind::Replaced(_)))
        };
        match needed.iter().find(|cover| !is_replaced(&cover.path)) {
            Some(cover) => Err(changed(&cover.path)),
            None => Ok(()),
        }
    }
}

fn check_unmoved(path: &Path) -> Result<()> {
    if path.canonicalize().is_ok_and(|real| real == path) {
        return Ok(());
    }
    // What a person has allowed may be out of this user's sight, or be left for the engine to make.
    let existing = path.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(path);
    let is_fixed = existing.canonicalize().is_ok_and(|real| real == existing)
        && rustix::fs::access(existing, rustix::fs::Access::WRITE_OK).is_err();
    if is_fixed { Ok(()) } else { Err(changed(path)) }
}

fn changed(path: &Path) -> Failure {
    let path = path.display();
    Failure::Refused(format!("{path} has changed since the container was made; create it again"))
}
