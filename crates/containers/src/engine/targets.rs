//! Makes sure that each cover lands on the file that it is for.
//!
//! The engine mounts by paths inside the container, the shortest first, and follows symlinks. A
//! mount can hide a symlink or bring one, so that a bind's path leads elsewhere by the time of its
//! covers. That cannot happen if no folder, up to the last that has covers, is mounted through one.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

use reins_sys::LogError;
use serde_json::{Value, json};

use super::Engine;
use super::container::{Bind, Container};
use super::helpers::HELPER_LABEL;
use super::images::Image;
use crate::decode::Query;
use crate::decode::json::{items, text};
use crate::decode::mounts::normalised;
use crate::failure::{Failure, Result};
use crate::host::CoverKind;

/// The runtime mounts these by itself, and they hold symlinks.
const KERNEL_FOLDERS: [&str; 2] = ["/proc", "/sys"];

/// Why the engine mounts a container's binds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Start,
    /// To tell a file's name and size, which no cover keeps secret.
    Stat,
    Upload,
    Download,
}

/// A container's mounts, as the engine has them: with those of its image and of `VolumesFrom`.
pub struct Layout {
    details: Value,
    /// The targets that must be reached through no symlink.
    targets: Vec<PathBuf>,
}

impl Layout {
    fn mounts(&self) -> &[Value] {
        items(&self.details["Mounts"])
    }

    /// The innermost bind or volume that `path` is beneath.
    fn holder_of(&self, path: &Path) -> Option<&Value> {
        let holds =
            |mount: &&Value| mount["Type"] != "tmpfs" && is_beneath(path, &target_of(mount));
        self.mounts().iter().filter(holds).max_by_key(|mount| depth(&target_of(mount)))
    }

    /// The holder of each target that has one, with the target's path from there.
    fn nested(&self) -> impl Iterator<Item = (&Value, &Path)> {
        self.targets.iter().filter_map(|target| {
            let holder = self.holder_of(target)?;
            Some((holder, target.strip_prefix(target_of(holder)).ok()?))
        })
    }

    pub fn has_target_in_volume(&self) -> bool {
        self.nested().any(|(holder, _)| holder["Type"] != "bind")
    }

    /// Whether a container could put a symlink on the way to a target, once that is checked.
    pub fn could_be_changed_by(&self, other: &Container, purpose: Purpose) -> bool {
        if self.details["Id"] == other.id.as_str() {
            return purpose == Purpose::Download;
        }
        self.nested().any(|(holder, inner)| match text(&holder["Type"]) {
            "bind" => other.could_redirect(&source_of(holder).join(inner)),
            _ => other.volumes.iter().any(|name| holder["Name"] == name.as_str()),
        })
    }
}

impl Engine {
    /// `None` if there is no cover to misplace.
    pub(super) fn layout_of(
        &self,
        container: &Container,
        purpose: Purpose,
    ) -> Result<Option<Layout>> {
        let covered = container.binds.iter().flat_map(Bind::covered_targets);
        let deepest = covered.map(|target| depth(&target)).max();
        let Some(deepest) = deepest.filter(|_| purpose != Purpose::Stat) else { return Ok(None) };
        let details = self.client.inspect("containers", &container.id)?;
        let is_folder = |mount: &&Value| match text(&mount["Type"]) {
            "tmpfs" => false,
            "bind" => !source_of(mount).is_file(),
            _ => true,
        };
        let folders = items(&details["Mounts"]).iter().filter(is_folder).map(target_of);
        let targets = folders.filter(|target| depth(target) <= deepest).collect();
        Ok(Some(Layout { details, targets }))
    }

    /// To be called while nothing can change the way to a target.
    pub(super) fn check_layout(
        &self,
        container: &Container,
        layout: &Layout,
        purpose: Purpose,
    ) -> Result<()> {
        for bind in &container.binds {
            check_masks_are_mounted(bind, layout, purpose)?;
        }
        let is_kernels = |path: &&PathBuf| KERNEL_FOLDERS.iter().any(|top| path.starts_with(top));
        let covered = container.binds.iter().filter(|bind| bind.has_covers_inside());
        if let Some(target) = covered.map(|bind| &bind.target).find(is_kernels) {
            return Err(through_symlink(target));
        }
        for (holder, inner) in layout.nested() {
            if self.has_symlink_in(holder, inner, layout)? {
                return Err(through_symlink(&target_of(holder).join(inner)));
            }
        }
        self.check_root(container, layout)
    }

    fn has_symlink_in(&self, holder: &Value, inner: &Path, layout: &Layout) -> Result<bool> {
        if holder["Type"] == "bind" {
            return Ok(source_of(holder).join(inner).ancestors().any(Path::is_symlink));
        }
        let host = &layout.details["HostConfig"];
        let is_holder =
            |mount: &&Value| normalised(text(&mount["Target"]).as_ref()) == target_of(holder);
        let subpath = match items(&host["Mounts"]).iter().find(is_holder) {
            Some(request) => &request["VolumeOptions"]["Subpath"],
            None if items(&host["VolumesFrom"]).is_empty() => &Value::Null,
            // The engine does not tell which folder of the volume another container has.
            None => return Ok(true),
        };
        self.has_symlink_in_volume(text(&holder["Name"]), subpath, inner)
    }

    /// Checks the targets that are in the container's own file system.
    fn check_root(&self, container: &Container, layout: &Layout) -> Result<()> {
        let outermost = layout.targets.iter().filter(|target| layout.holder_of(target).is_none());
        let mut paths = Vec::from_iter(outermost.map(PathBuf::as_path));
        // A mount point cannot be replaced, but the folders above it can.
        let has_folders_above = paths.iter().any(|path| depth(path) > 1);
        let may_differ = has_folders_above && container.has_been_mounted.load(SeqCst);
        if has_folders_above {
            paths.extend(KERNEL_FOLDERS.map(Path::new));
        }
        let symlinks = if may_differ && self.has_changed_any(container, &paths)? {
            let copy = self.commit(container)?;
            let symlinks = self.symlinks_in_image(&copy, &paths);
            self.client
                .delete(&format!("/images/{}?noprune=1", copy.id))
                .log_error("remove an image");
            symlinks?
        } else {
            let id = text(&layout.details["Image"]).to_owned();
            self.symlinks_in_image(&Image { id, platform: container.platform.clone() }, &paths)?
        };
        symlinks.first().map_or(Ok(()), |symlink| Err(through_symlink(&symlink.path)))
    }

    /// Whether the container differs from its image on the way to one of `paths`.
    fn has_changed_any(&self, container: &Container, paths: &[&Path]) -> Result<bool> {
        let changes = self.client.get(&format!("/containers/{}/changes", container.id))?;
        let mut changed = items(&changes).iter().map(|change| text(&change["Path"]));
        Ok(changed.any(|changed| paths.iter().any(|path| path.starts_with(changed))))
    }

    /// Only as an image can its files be seen without its mounts.
    fn commit(&self, container: &Container) -> Result<Image> {
        let label = format!("LABEL {HELPER_LABEL}={}", self.run);
        let query = Query::of(&[("container", &container.id), ("pause", "0"), ("changes", &label)]);
        let image = self.client.post_json(&query.after("/commit"), &json!({}))?;
        Ok(Image { id: text(&image["Id"]).to_owned(), platform: container.platform.clone() })
    }
}

/// A mask is left out where another mount hides its file. If that is a tmpfs, it does so neither
/// during a copy nor in a container that takes these mounts over.
fn check_masks_are_mounted(bind: &Bind, layout: &Layout, purpose: Purpose) -> Result<()> {
    let is_mounted = |mount: &&Value| mount["Type"] != "tmpfs" || purpose == Purpose::Start;
    let mut targets = Vec::from_iter(layout.mounts().iter().filter(is_mounted).map(target_of));
    if purpose == Purpose::Start {
        let tmpfs = layout.details["HostConfig"]["Tmpfs"].as_object().into_iter().flatten();
        targets.extend(tmpfs.map(|(target, _)| normalised(target.as_ref())));
    }
    targets.retain(|target| is_beneath(target, &bind.target));
    for (cover, place) in bind.covers_inside() {
        let is_hidden = targets.iter().any(|target| place.starts_with(target));
        if matches!(cover.kind, CoverKind::Replaced(_)) && !is_hidden {
            let path = cover.path.display();
            return Err(Failure::Refused(format!(
                "{path} is hidden only by a tmpfs, which would not be there; use a volume for that"
            )));
        }
    }
    Ok(())
}

fn through_symlink(target: &Path) -> Failure {
    Failure::Refused(format!(
        "a symlink in the container may lead {} elsewhere, and with it the mounts that guard your \
         files; mount at the real path",
        target.display()
    ))
}

fn target_of(mount: &Value) -> PathBuf {
    normalised(&Path::new("/").join(text(&mount["Destination"])))
}

fn source_of(mount: &Value) -> &Path {
    text(&mount["Source"]).as_ref()
}

fn is_beneath(path: &Path, folder: &Path) -> bool {
    path.starts_with(folder) && path != folder
}

fn depth(path: &Path) -> usize {
    path.components().count().saturating_sub(1)
}
