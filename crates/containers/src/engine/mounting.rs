//! Makes sure that the engine mounts what was judged. It looks each source up anew, by its path,
//! whenever it starts a container or copies to or from one.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

use reins_sys::LogError;

use super::Engine;
use super::container::{Bind, Container, file_id};
use super::targets::{Layout, Purpose};
use crate::failure::{Failure, Result};
use crate::host::{BindPlan, CoverKind};

impl Engine {
    /// Calls `mount`, which has the engine mount the container's binds, if they are still safe.
    pub(super) fn with_binds<T>(
        &self,
        container: &Container,
        purpose: Purpose,
        mount: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if container.binds.is_empty() {
            let _contents = self.volume_contents.read_recursive();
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
        let paths = container.mounted_paths();
        let layout = self.layout_of(container, purpose)?;
        let is_in_volume = layout.as_ref().is_some_and(Layout::has_target_in_volume);
        let _contents = is_in_volume.then(|| self.volume_contents.write());
        let is_in_the_way = |other: &Container| {
            other.id != container.id && could_redirect(other, &paths)
                || layout.as_ref().is_some_and(|layout| layout.could_be_changed_by(other, purpose))
        };
        self.with_paused(&is_in_the_way, || {
            paths.iter().try_for_each(|path| check_unmoved(path))?;
            container.binds.iter().try_for_each(|bind| self.check_covers(bind))?;
            layout.iter().try_for_each(|layout| self.check_layout(container, layout, purpose))?;
            container.has_been_mounted.fetch_or(purpose != Purpose::Stat, SeqCst);
            mount()
        })
    }

    /// Calls `mount` while neither the run nor a container can put a symlink on the way to `path`.
    pub(super) fn with_path_fixed<T>(
        &self,
        path: &Path,
        mount: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.with_paused(&|other| could_redirect(other, &[path]), || {
            check_unmoved(path)?;
            mount()
        })
    }

    /// Calls `mount` while the run can rename nothing, and the containers in the way are paused.
    fn with_paused<T>(
        &self,
        is_in_the_way: &dyn Fn(&Container) -> bool,
        mount: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut mount = Some(mount);
        let mut outcome = Err(Failure::Refused("its binds cannot be checked".into()));
        self.host.with_names_fixed(&mut || {
            let Some(mount) = mount.take() else { return };
            let mut paused = Vec::new();
            outcome = self.pause(is_in_the_way, &mut paused).and_then(|()| mount());
            for id in paused {
                self.client
                    .post(&format!("/containers/{id}/unpause"))
                    .log_error("resume a container");
            }
        });
        outcome
    }

    fn pause(
        &self,
        is_in_the_way: &dyn Fn(&Container) -> bool,
        paused: &mut Vec<String>,
    ) -> Result<()> {
        for other in self.own_containers().iter().filter(|other| is_in_the_way(other)) {
            match self.client.post(&format!("/containers/{}/pause", other.id)) {
                Ok(_) => paused.push(other.id.clone()),
                Err(failure) if self.is_at_work(&other.id) => return Err(failure),
                Err(_) => {}
            }
        }
        Ok(())
    }

    pub(super) fn is_at_work(&self, id: &str) -> bool {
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
    /// The masked copies that it has are brought up to date.
    fn check_covers(&self, bind: &Bind) -> Result<()> {
        let Some(covers) = &bind.covers else { return Ok(()) };
        let BindPlan::Guarded(needed) = self.host.plan_bind(&bind.source, false)? else {
            return Err(changed(&bind.source));
        };
        for cover in &needed {
            let mounted = covers.iter().find(|mounted| mounted.path == cover.path);
            let Some(CoverKind::Replaced(copy)) = mounted.map(|mounted| &mounted.kind) else {
                return Err(changed(&cover.path));
            };
            if let CoverKind::Replaced(latest) = &cover.kind {
                update_copy(copy, latest).log_error("update a masked copy");
            }
        }
        Ok(())
    }
}

/// Writes in place, since a container's mount stays with the file.
fn update_copy(copy: &Path, latest: &Path) -> io::Result<()> {
    if copy == latest {
        return Ok(());
    }
    let content = std::fs::read(latest)?;
    if std::fs::read(copy)? != content {
        std::fs::write(copy, content)?;
    }
    Ok(())
}

fn could_redirect(container: &Container, paths: &[&Path]) -> bool {
    container.is_sharing.load(SeqCst) && paths.iter().any(|path| container.could_redirect(path))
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
