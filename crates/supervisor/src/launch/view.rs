//! The run's own view of the filesystem, which the monitor builds in a new mount namespace.

use std::ffi::CStr;
use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use reins_sys::namespace;
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};

use crate::resolve::descriptor_path;

/// What to change about the filesystem, for the run alone.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// Whether the rest is read-only, and the run has process ids of its own.
    pub is_isolated: bool,
    /// Folders whose changes go into another: the folder, that other, and one for overlayfs's use.
    pub staged: Vec<[PathBuf; 3]>,
    /// Folders that start empty.
    pub emptied: Vec<PathBuf>,
    /// Paths that stay as they are, each with whether it can be changed.
    pub kept: Vec<(PathBuf, bool)>,
    /// Paths that nobody can open, if they can be seen at all.
    pub covered: Vec<PathBuf>,
}

/// ssh rejects a file owned by neither root nor the user, and root has no id in the namespace.
const SSH_SETTINGS: &str = "/etc/ssh/ssh_config.d";

/// What to do where user namespaces are refused.
pub const NAMESPACE_ADVICE: &str = "--isolate and --stage need user namespaces and Linux 5.12. \
    On Ubuntu, install reins's .deb for its AppArmor profile; \
    in a container, allow them in its seccomp profile; \
    elsewhere, check the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone";

/// Keeps this process's user and group, in a namespace where its children can mount.
pub fn enter_user_namespace(is_isolated: bool) -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    namespace::enter_own_user(is_isolated)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn about<T, E: Into<io::Error>>(path: &Path, outcome: Result<T, E>) -> io::Result<T> {
    outcome.map_err(|error| io::Error::other(format!("{}: {}", path.display(), error.into())))
}

fn tmpfs(place: &Path, options: &CStr) -> io::Result<()> {
    about(
        place,
        mount::mount("tmpfs", place, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, options),
    )
}

fn copy_of(path: &Path) -> rustix::io::Result<OwnedFd> {
    mount::open_tree(
        CWD,
        path,
        OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE,
    )
}

fn attach(tree: &OwnedFd, place: &Path) -> io::Result<()> {
    about(
        place,
        mount::move_mount(
            tree,
            "",
            CWD,
            place,
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS,
        ),
    )
}

impl View {
    /// Whether a change at `path` stays within the run's view, and leaves the real tree alone.
    pub fn is_private(&self, path: &Path) -> bool {
        let places = self
            .emptied
            .iter()
            .map(|place| (place, true))
            .chain(self.kept.iter().map(|(place, _)| (place, false)));
        let nearest = places
            .filter(|(place, _)| path.starts_with(place))
            .max_by_key(|(place, _)| place.as_os_str().len());
        nearest.is_some_and(|(_, is_emptied)| is_emptied)
            || self.staged.iter().any(|[folder, ..]| path.starts_with(folder))
    }

    pub(crate) fn build(&self) -> io::Result<()> {
        // This is no mount, so nothing changes. A kernel with the call also has overlayfs for plain users.
        if namespace::make_read_only(fs::File::open("/proc/sys/fs")?.as_fd()) == Err(Errno::NOSYS) {
            return Err(io::Error::other("--isolate and --stage need Linux 5.12"));
        }
        let current = std::env::current_dir()?;
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        self.staged.iter().try_for_each(stage)?;
        if self.is_isolated {
            self.isolate()?;
        }
        own_ssh_settings()?;
        about(&current, std::env::set_current_dir(&current))
    }

    fn isolate(&self) -> io::Result<()> {
        // Copies are taken first, while their places can still be seen and changed.
        let mut layers: Vec<_> =
            self.emptied.iter().filter(|place| place.is_dir()).map(|place| (place, None)).collect();
        for (place, is_writable) in &self.kept {
            let Ok(tree) = copy_of(place) else { continue };
            if !is_writable {
                namespace::make_read_only(tree.as_fd())?;
            }
            layers.push((place, Some((tree, place.is_dir()))));
        }
        namespace::make_read_only(fs::File::open("/")?.as_fd())?;
        layers.sort_by_key(|(place, _)| place.components().count());
        for (place, kept) in layers {
            let is_directory = kept.as_ref().is_none_or(|(_, is_directory)| *is_directory);
            if !place.exists() {
                about(
                    place,
                    fs::create_dir_all(if is_directory {
                        place
                    } else {
                        place.parent().unwrap_or(place)
                    }),
                )?;
                about(place, if is_directory { Ok(()) } else { fs::write(place, "") })?;
            }
            kept.map_or_else(|| tmpfs(place, c"mode=0755"), |(tree, _)| attach(&tree, place))?;
        }
        self.cover()?;
        about(
            "/proc".as_ref(),
            mount::mount(
                "proc",
                "/proc",
                "proc",
                MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC,
                None,
            ),
        )
    }

    fn cover(&self) -> io::Result<()> {
        let places = self.emptied.iter().filter(|place| place.is_dir());
        let blank = places.map(|place| place.join(".covered")).find(|path| self.is_private(path));
        let blank = &blank.ok_or_else(|| io::Error::other("the run has no private folder"))?;
        about(blank, rustix::fs::open(blank, OFlags::CREATE | OFlags::CLOEXEC, Mode::empty()))?;
        for place in self.covered.iter().filter(|place| place.exists()) {
            let tree = if place.is_dir() {
                tmpfs(place, c"mode=0000").map(|()| None)?
            } else {
                Some(copy_of(blank)?)
            };
            tree.map_or(Ok(()), |tree| {
                namespace::make_read_only(tree.as_fd())
                    .map_err(Into::into)
                    .and_then(|()| attach(&tree, place))
            })?;
        }
        fs::remove_file(blank)
    }
}

fn stage(folders: &[PathBuf; 3]) -> io::Result<()> {
    // Descriptors stand in for paths, which may hold commas and colons.
    let pinned = folders
        .iter()
        .map(|folder| about(folder, fs::File::open(folder)))
        .collect::<io::Result<Vec<_>>>()?;
    let [lower, upper, work] = [0, 1, 2].map(|index| descriptor_path(&pinned[index]));
    let options = std::ffi::CString::new(format!(
        "lowerdir={lower},upperdir={upper},workdir={work},userxattr"
    ))?;
    about(
        &folders[0],
        mount::mount("overlay", &folders[0], "overlay", MountFlags::empty(), &*options),
    )
}

fn own_ssh_settings() -> io::Result<()> {
    let files = fs::read_dir(SSH_SETTINGS).into_iter().flatten().flatten();
    let files: Vec<_> =
        files.filter_map(|file| Some((file.path(), fs::read(file.path()).ok()?))).collect();
    if !files.is_empty() {
        tmpfs(SSH_SETTINGS.as_ref(), c"mode=0755")?;
    }
    let private = |path| {
        std::os::unix::fs::OpenOptionsExt::mode(
            fs::File::options().write(true).create_new(true),
            0o644,
        )
        .open(path)
    };
    files
        .into_iter()
        .try_for_each(|(path, content)| io::Write::write_all(&mut private(path)?, &content))
}
