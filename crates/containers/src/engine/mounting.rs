//! Makes sure that the engine mounts what was judged. It looks each source up anew, by its path,
//! whenever it starts a container or copies to or from one.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

use reins_sys::LogError;

use super::Engine;
use super::container::{Bind, Container, FileId};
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
            let files = container.shared_files();
            self.host.share(&container.id, &files).map_err(Failure::Refused)?;
            let with_id = |path: &PathBuf| (path.clone(), file_id(path));
            *container.masked.lock() = files.replaced.iter().map(with_id).collect();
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

    /// Fails if a running container has come to see a secret: a new one, or one whose file has been
    /// replaced. The kernel drops a mount when its file loses its name.
    pub(crate) fn check_masks(&self, container: &Container) -> Result<()> {
        if !container.is_sharing.load(SeqCst) {
            return Ok(());
        }
        for (path, masked) in container.masked.lock().iter() {
            if file_id(path).is_some_and(|now| Some(now) != *masked) {
                return Err(changed(path));
            }
        }
        container.binds.iter().try_for_each(|bind| self.check_covers(bind))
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

fn file_id(path: &Path) -> Option<FileId> {
    let metadata = path.symlink_metadata().ok()?;
    Some((metadata.ino(), metadata.created().ok()))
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
