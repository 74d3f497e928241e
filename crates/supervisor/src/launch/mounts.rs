//! The run's own mounts, which the monitor sets up in a new mount namespace.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use reins_model::canonical::is_within;
use reins_sys::file::fd_path;
use reins_sys::{LogError, namespace};
use rustix::fs::{CWD, FileType, Mode};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags};

use super::image_root::{ImageRoot, Shape};
use super::mount_calls::{attach, clone_tree, mount_overlay, mount_tmpfs, with_path};
use crate::mount_table;

/// ssh rejects a file owned by neither root nor the user, and root has no id in the namespace.
const SSH_SETTINGS: &str = "/etc/ssh/ssh_config.d";

const MAX_COPIED_BYTES: u64 = 1 << 20;

/// What to change about the filesystem, for the run alone. No path has a doubled or trailing slash.
#[derive(Clone, Debug, Default)]
pub struct MountPlan {
    /// Whether everything not named here is read-only, and the run has its own pid namespace.
    /// Only `staged` applies without it.
    pub is_isolated: bool,
    /// What takes the place of the system, in an isolated run.
    pub image: Option<ImageRoot>,
    /// Folders whose changes are collected elsewhere.
    pub staged: Vec<StagedFolder>,
    /// Folders that are replaced by an empty tmpfs.
    pub emptied: Vec<PathBuf>,
    /// Paths that keep their real content, even beneath an emptied folder.
    pub kept: Vec<(PathBuf, MountAccess)>,
    /// Symlinks beneath an emptied folder to make again, each with its target.
    pub symlinks: Vec<(PathBuf, PathBuf)>,
    /// Paths that nobody can open, if they can be seen at all.
    pub covered: Vec<PathBuf>,
    /// Files that show other content, and cannot be changed.
    pub replaced: Vec<(PathBuf, Vec<u8>)>,
}

/// An overlayfs mount.
#[derive(Clone, Debug)]
pub struct StagedFolder {
    /// The real folder, which is the lower layer and the mount point.
    pub folder: PathBuf,
    /// Where its changes go.
    pub upper: PathBuf,
    /// Overlayfs's work directory, on the same filesystem as `upper`.
    pub work: PathBuf,
}

/// What becomes of a change to a kept path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MountAccess {
    /// It fails with `EROFS`.
    ReadOnly,
    /// It lasts as long as the run, so that a tool can take locks in its own installation.
    /// A large file, or a folder that overlayfs refuses, is read-only instead.
    Temporary,
    /// It is real.
    Writable,
}

/// One mount of an isolated run, prepared while the real tree could still be seen.
enum Layer {
    Tmpfs,
    Folder(OwnedFd, MountAccess),
    File(OwnedFd),
    /// A file's content and mode. Unlike a mount, a copy can be replaced by a rename.
    Copy(Vec<u8>, fs::Permissions),
}

impl MountPlan {
    /// Whether a change at `path` leaves the real tree alone.
    pub fn is_private(&self, path: &Path) -> bool {
        self.is_discarded(path) || self.is_staged(path)
    }

    /// Whether a change at `path` is collected in a stage.
    pub fn is_staged(&self, path: &Path) -> bool {
        self.staged.iter().any(|staged| is_within(path, &staged.folder))
    }

    /// Whether a change at `path` is lost when the run ends.
    pub fn is_discarded(&self, path: &Path) -> bool {
        self.is_hidden(path) || self.access_to(path) == Some(MountAccess::Temporary)
    }

    /// Whether the real file at `path` is out of the run's sight.
    pub fn is_hidden(&self, path: &Path) -> bool {
        self.emptied.iter().any(|place| is_within(path, place)) && self.access_to(path).is_none()
    }

    /// The access of the innermost mount that holds `path`, if that is a kept one.
    fn access_to(&self, path: &Path) -> Option<MountAccess> {
        let emptied = self.emptied.iter().map(|place| (place, None));
        let kept = self.kept.iter().map(|(place, access)| (place, Some(*access)));
        let holders = emptied.chain(kept).filter(|(place, _)| is_within(path, place));
        holders.max_by_key(|(place, _)| place.as_os_str().len())?.1
    }

    pub(crate) fn build(&self) -> io::Result<()> {
        // This folder is no mount point, so the call only tests for `mount_setattr`. A kernel that
        // has it also lets plain users mount overlayfs.
        if namespace::make_read_only(File::open("/proc/sys/fs")?.as_fd()) == Err(Errno::NOSYS) {
            return Err(io::Error::other("--isolate and --stage need Linux 5.12"));
        }
        let current = std::env::current_dir()?;
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        for staged in &self.staged {
            mount_overlay(&staged.folder, &staged.upper, &staged.work)
                .map_err(|error| blame_inner_mount(&staged.folder).unwrap_or(error))?;
        }
        if self.is_isolated {
            self.isolate()?;
        }
        copy_ssh_settings()?;
        with_path(&current, std::env::set_current_dir(&current))
    }

    fn isolate(&self) -> io::Result<()> {
        let layers = self.prepare_layers()?;
        if let Some(image) = &self.image {
            let shape = |layer: &Layer| match layer {
                Layer::File(_) | Layer::Copy(..) => Shape::File,
                Layer::Tmpfs | Layer::Folder(..) => Shape::Folder,
            };
            image.enter(layers.iter().map(|(place, layer)| (*place, shape(layer))))?;
        }
        namespace::make_read_only(File::open("/")?.as_fd())?;
        // Holds the upper layers of temporary mounts. The first tmpfs is mounted over it.
        let spare = self.emptied.iter().find(|place| place.is_dir());
        let spare = spare.ok_or_else(|| io::Error::other("the run has no private folder"))?;
        mount_tmpfs(spare, c"mode=0700")?;
        let spare = File::open(spare)?;

        for (index, (place, layer)) in layers.iter().enumerate() {
            create_mount_point(place, layer)?;
            match layer {
                Layer::Tmpfs => mount_tmpfs(place, c"mode=0755")?,
                Layer::File(tree) | Layer::Folder(tree, _) => attach(tree, place)?,
                Layer::Copy(content, mode) => {
                    with_path(place, fs::write(place, content))?;
                    fs::set_permissions(place, mode.clone())?;
                }
            }
            if let Layer::Folder(_, MountAccess::Temporary) = layer {
                let folder = fd_path(&spare).join(index.to_string());
                make_temporary(place, &folder).log_error("make a toolchain writable");
            }
        }
        for (link, target) in &self.symlinks {
            let parent = link.parent().unwrap_or(link);
            let made = fs::create_dir_all(parent).and_then(|()| symlink(target, link));
            made.report_error(&format!("recreate the symlink {}", link.display()));
        }
        self.cover()?;
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        with_path("/proc".as_ref(), mount::mount("proc", "/proc", "proc", flags, None))
    }

    /// The mounts to make, outermost first.
    fn prepare_layers(&self) -> io::Result<Vec<(&Path, Layer)>> {
        let emptied = self.emptied.iter().filter(|place| place.is_dir());
        let mut layers: Vec<_> = emptied.map(|place| (place.as_path(), Layer::Tmpfs)).collect();
        for (place, access) in &self.kept {
            if *access == MountAccess::Temporary
                && let Some(copy) = self.copy_of(place)
            {
                layers.push((place, copy));
                continue;
            }
            let Ok(tree) = clone_tree(place) else { continue };
            if *access != MountAccess::Writable {
                namespace::make_read_only(tree.as_fd())?;
            }
            let layer =
                if place.is_dir() { Layer::Folder(tree, *access) } else { Layer::File(tree) };
            layers.push((place, layer));
        }
        layers.sort_by_key(|(place, _)| place.components().count());
        Ok(layers)
    }

    /// `None` unless `place` is a small file whose folder is one of the run's own.
    fn copy_of(&self, place: &Path) -> Option<Layer> {
        let found = place.metadata().ok()?;
        if !found.is_file() || found.len() > MAX_COPIED_BYTES || !self.is_hidden(place.parent()?) {
            return None;
        }
        Some(Layer::Copy(fs::read(place).ok()?, found.permissions()))
    }

    /// Mounts an empty file or folder of mode 0 over each covered path, and its content over each
    /// replaced file.
    fn cover(&self) -> io::Result<()> {
        let places = self.emptied.iter().filter(|place| place.is_dir());
        let blank = places.map(|place| place.join(".covered")).find(|path| self.is_hidden(path));
        let blank = &blank.ok_or_else(|| io::Error::other("the run has no private folder"))?;
        // Root could read a file of mode 0, and would take the secret for empty. Nobody can open a
        // socket.
        let is_root = rustix::process::geteuid().is_root();
        let kind = if is_root { FileType::Socket } else { FileType::RegularFile };
        with_path(blank, rustix::fs::mknodat(CWD, blank, kind, Mode::empty(), 0))?;
        for place in self.covered.iter().filter(|place| place.exists()) {
            if place.is_dir() {
                mount_tmpfs(place, c"mode=0000")?;
            } else {
                let tree = clone_tree(blank)?;
                namespace::make_read_only(tree.as_fd())?;
                attach(&tree, place)?;
            }
        }
        fs::remove_file(blank)?;

        for (place, content) in self.replaced.iter().filter(|(place, _)| place.exists()) {
            fs::write(blank, content)?;
            fs::set_permissions(blank, place.metadata()?.permissions())?;
            let tree = clone_tree(blank)?;
            namespace::make_read_only(tree.as_fd())?;
            attach(&tree, place)?;
            fs::remove_file(blank)?;
        }
        Ok(())
    }
}

fn create_mount_point(place: &Path, layer: &Layer) -> io::Result<()> {
    if place.exists() {
        return Ok(());
    }
    if let Layer::File(_) | Layer::Copy(..) = layer {
        with_path(place, fs::create_dir_all(place.parent().unwrap_or(place)))?;
        return with_path(place, fs::write(place, ""));
    }
    with_path(place, fs::create_dir_all(place))
}

/// Lays an overlay over `place`, and keeps its changes in the new folder `spare`.
fn make_temporary(place: &Path, spare: &Path) -> io::Result<()> {
    let upper = spare.join("upper");
    let work = spare.join("work");
    for folder in [spare, &upper, &work] {
        fs::create_dir(folder)?;
    }
    // The overlay's root takes its mode from the upper layer.
    fs::set_permissions(&upper, place.metadata()?.permissions())?;
    mount_overlay(place, &upper, &work)
}

/// The kernel refuses an overlay that would uncover what lies beneath another mount.
fn blame_inner_mount(folder: &Path) -> Option<io::Error> {
    let mut places =
        mount_table::read().ok()?.into_iter().map(|mount| PathBuf::from(mount.fs_file));
    let inner = places.find(|place| place.starts_with(folder) && place != folder)?;
    Some(io::Error::other(format!(
        "{} is a mount inside the workspace, which a stage cannot include; \
         unmount it, or run without --stage",
        inner.display()
    )))
}

/// Replaces the files in [`SSH_SETTINGS`] with copies that the user owns.
fn copy_ssh_settings() -> io::Result<()> {
    let entries = fs::read_dir(SSH_SETTINGS).into_iter().flatten().flatten();
    let files: Vec<_> =
        entries.filter_map(|entry| Some((entry.path(), fs::read(entry.path()).ok()?))).collect();
    if !files.is_empty() {
        mount_tmpfs(SSH_SETTINGS.as_ref(), c"mode=0755")?;
    }
    for (path, content) in files {
        File::options().write(true).create_new(true).mode(0o644).open(path)?.write_all(&content)?;
    }
    Ok(())
}
