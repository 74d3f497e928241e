//! The guest's root: the host's system under an overlay, with the shared places bound into it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::Path;

use rustix::mount::{
    MountFlags, MountPropagationFlags, mount_bind, mount_change, mount_move, mount_remount,
};

use super::boot::{self, mount};
use super::own_files;
use super::places::{INIT, REINS, ROOT, SUDO, SYSTEM, UPPER, under};
use crate::attempt::Attempt;
use crate::messages::{Setup, Share};

const LIVE: &str = "/mnt/live";
const DISK: &str = "/mnt/disk";
const WORK: &str = "/mnt/disk/work";
const DIRECT: &str = "/mnt/disk/direct";
const DISK_DEVICE: &str = "/dev/vda";
const IMAGE: &str = "/mnt/image";
const IMAGE_DEVICE: &str = "/dev/vdb";
/// Has a folder for each image, with the upper layer of its overlay.
const IMAGE_CHANGES: &str = "/mnt/disk/images";

/// Container engines make overlays of their own, which cannot lie on another.
const DIRECTLY_ON_DISK: [&str; 3] =
    ["/var/lib/docker", "/var/lib/containerd", "/var/lib/containers"];
/// What the guest has written here is dropped at each start.
const TEMPORARY: &str = "/tmp";
/// The host changes between runs, which these features of the overlay could not bear.
const OVERLAY_OPTIONS: &str = "index=off,metacopy=off,xino=off,redirect_dir=on";
/// A type, a place and options.
const KERNEL_MOUNTS: [(&str, &str, &str); 5] = [
    ("tmpfs", "/run", "mode=755"),
    ("tmpfs", "/dev/shm", "mode=1777"),
    ("devpts", "/dev/pts", "gid=5,mode=620,ptmxmode=666"),
    ("mqueue", "/dev/mqueue", ""),
    ("cgroup2", "/sys/fs/cgroup", ""),
];
const DEVICE_LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

pub fn enter_root(setup: &Setup) -> io::Result<()> {
    mount_overlay(setup)?;
    own_files::write(setup).attempt("write the guest's own files")?;
    for place in ["/dev", "/proc", "/sys"] {
        mount_move(place, under(ROOT, place)).attempt(format_args!("move {place}"))?;
    }
    for (kind, place, options) in KERNEL_MOUNTS {
        mount(kind, kind, under(ROOT, place), options)?;
    }
    fill_dev_and_run(setup).attempt("fill /dev and /run")?;
    for place in DIRECTLY_ON_DISK {
        fs::create_dir_all(under(DIRECT, place))?;
        bind(&under(DIRECT, place), place.as_ref())?;
    }
    bind_modules(setup)?;
    for (place, source) in setup.image.iter().flat_map(|image| &image.mounts) {
        bind(&under(SYSTEM, source), place)?;
    }
    for place in &setup.shared {
        bind(&under(LIVE, place), place)?;
    }

    std::env::set_current_dir(ROOT)?;
    mount_move(".", "/").attempt("switch to the new root")?;
    rustix::process::chroot(".").attempt("switch to the new root")?;
    let shared = MountPropagationFlags::SHARED | MountPropagationFlags::REC;
    mount_change("/", shared).attempt("share mounts with containers")
}

fn mount_overlay(setup: &Setup) -> io::Result<()> {
    mount("virtiofs", Share::System.tag(), SYSTEM, "")?;
    mount("virtiofs", Share::Live.tag(), LIVE, "")?;
    boot::wait_for(DISK_DEVICE, || Path::new(DISK_DEVICE).exists().then_some(()))?;
    mount("ext4", DISK_DEVICE, DISK, "noinit_itable,discard")
        .map_err(|error| io::Error::other(format!("{error}; `reins vm reset` makes a new disk")))?;
    let (lower, upper, work) = match &setup.image {
        Some(image) => {
            mount_image()?;
            let changes = format!("{IMAGE_CHANGES}/{}", image.id);
            (IMAGE, format!("{changes}/upper"), format!("{changes}/work"))
        }
        None => (SYSTEM, UPPER.into(), WORK.into()),
    };
    let is_first_start = !Path::new(&upper).exists();
    fs::create_dir_all(&upper)?;
    fs::create_dir_all(&work)?;
    if under(&upper, TEMPORARY).exists() {
        fs::remove_dir_all(under(&upper, TEMPORARY)).attempt("empty /tmp")?;
    }
    own_files::replace_private(&setup.private);
    let layers = format!("lowerdir={lower},upperdir={upper},workdir={work}");
    mount("overlay", "overlay", ROOT, &format!("{layers},{OVERLAY_OPTIONS}"))?;
    if let Some(image) = &setup.image {
        let files = if is_first_start { &image.files[..] } else { &[] };
        own_files::complete_image(files, &image.symlinks).attempt("add to the image")?;
    }
    Ok(())
}

fn mount_image() -> io::Result<()> {
    boot::wait_for(IMAGE_DEVICE, || Path::new(IMAGE_DEVICE).exists().then_some(()))?;
    fs::create_dir_all(IMAGE)?;
    let mounted = rustix::mount::mount(IMAGE_DEVICE, IMAGE, "ext4", MountFlags::RDONLY, None);
    mounted.attempt("mount the image")
}

fn fill_dev_and_run(setup: &Setup) -> io::Result<()> {
    for (link, target) in DEVICE_LINKS {
        symlink(target, under(ROOT, link))?;
    }
    let runtime = under(ROOT, format!("/run/user/{}", setup.user.uid));
    for (folder, mode) in [(&runtime, 0o700), (&under(ROOT, "/run/lock"), 0o1777)] {
        fs::create_dir_all(folder)?;
        fs::set_permissions(folder, fs::Permissions::from_mode(mode))?;
    }
    chown(runtime, Some(setup.user.uid), Some(setup.user.gid))?;
    bind(INIT.as_ref(), SUDO.as_ref())?;
    bind(INIT.as_ref(), REINS.as_ref())?;
    Ok(mount_remount(under(ROOT, REINS), MountFlags::BIND | MountFlags::NOSUID, "")?)
}

/// The kernel loads further modules, such as a container's bridge, with the system's `modprobe`.
fn bind_modules(setup: &Setup) -> io::Result<()> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let usual = Path::new("/lib/modules").join(release);
    if under(ROOT, &usual).join("modules.dep").exists() {
        return Ok(());
    }
    bind(&under(SYSTEM, &setup.modules), &usual)
}

/// Makes `source` appear at `place` in the new root.
fn bind(source: &Path, place: &Path) -> io::Result<()> {
    let target = under(ROOT, place);
    let create_and_bind = || -> io::Result<()> {
        if source.is_dir() {
            fs::create_dir_all(&target)?;
        } else if !target.exists() {
            fs::create_dir_all(target.parent().unwrap_or(&target))?;
            File::create(&target)?;
        }
        Ok(mount_bind(source, &target)?)
    };
    create_and_bind().attempt(format_args!("mount {}", place.display()))
}
