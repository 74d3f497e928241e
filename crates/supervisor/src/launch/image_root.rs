//! Makes an unpacked container image the root of an isolated run.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::mount::{self, UnmountFlags};

use super::mount_calls::{attach, clone_tree, mount_overlay, mount_tmpfs, with_path};

/// The kernel's own trees, which the run has from the host.
const KERNEL_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];

/// An image, and what is added to it for one run. The image's own folder is never changed.
#[derive(Clone, Debug)]
pub struct ImageRoot {
    /// Its files.
    pub folder: PathBuf,
    /// An empty folder outside `folder`, to mount on.
    pub spare: PathBuf,
    /// Each place with the host's file or folder to show there.
    pub mounts: Vec<(PathBuf, PathBuf)>,
    /// Each place with the target of a symlink to make there.
    pub symlinks: Vec<(PathBuf, PathBuf)>,
    /// Each place with the content of a file to put there.
    pub files: Vec<(PathBuf, Vec<u8>)>,
}

/// What a mount point has to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    File,
    Folder,
}

impl ImageRoot {
    /// Leaves the host's tree for good, and makes the `mount_points` that the caller needs.
    pub(super) fn enter<'a>(
        &'a self,
        mount_points: impl Iterator<Item = (&'a Path, Shape)>,
    ) -> io::Result<()> {
        let kernels = KERNEL_FOLDERS.map(|folder| (PathBuf::from(folder), PathBuf::from(folder)));
        let mut trees: Vec<(&Path, Shape, OwnedFd)> = Vec::new();
        for (place, source) in self.mounts.iter().chain(&kernels) {
            let shape = if source.is_dir() { Shape::Folder } else { Shape::File };
            if source.exists() {
                trees.push((place, shape, with_path(source, clone_tree(source))?));
            }
        }
        self.pivot()?;

        // Nothing of the host's is mounted yet, so these steps can change only the overlay.
        let own_points = trees.iter().map(|(place, shape, _)| (*place, *shape));
        for (place, shape) in Vec::from_iter(mount_points).into_iter().chain(own_points) {
            with_path(place, make(place, shape))?;
        }
        for (place, content) in &self.files {
            with_path(place, make(place, Shape::File).and_then(|()| fs::write(place, content)))?;
        }
        for (place, target) in &self.symlinks {
            let made = make(place, Shape::File).and_then(|()| fs::remove_file(place));
            with_path(place, made.and_then(|()| symlink(target, place)))?;
        }
        trees.iter().try_for_each(|(place, _, tree)| attach(tree, place))
    }

    fn pivot(&self) -> io::Result<()> {
        mount_tmpfs(&self.spare, c"mode=0700")?;
        let (upper, work) = (self.spare.join("upper"), self.spare.join("work"));
        fs::create_dir(&upper)?;
        fs::create_dir(&work)?;
        // The overlay's root takes its mode from the upper layer.
        fs::set_permissions(&upper, self.folder.metadata()?.permissions())?;
        mount_overlay(&self.folder, &upper, &work)?;
        std::env::set_current_dir(&self.folder)?;
        // This stacks the old root on the new one, from where it is then detached.
        with_path(&self.folder, rustix::process::pivot_root(".", "."))?;
        mount::unmount(".", UnmountFlags::DETACH)?;
        std::env::set_current_dir("/")
    }
}

/// Makes a file or folder, and the folders above it, in place of whatever else the image has there.
/// Verdicts go by path, so a symlink of the image must not give the workspace another.
fn make(place: &Path, shape: Shape) -> io::Result<()> {
    if let Some(parent) = place.parent() {
        make(parent, Shape::Folder)?;
    }
    match (place.symlink_metadata(), shape) {
        (Ok(found), Shape::Folder) if found.is_dir() => return Ok(()),
        (Ok(found), Shape::File) if found.is_dir() => fs::remove_dir_all(place)?,
        (Ok(_), _) => fs::remove_file(place)?,
        (Err(_), _) => {}
    }
    match shape {
        Shape::File => fs::write(place, ""),
        Shape::Folder => fs::create_dir(place),
    }
}
