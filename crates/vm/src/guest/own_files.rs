//! The few files of the system in which the guest differs from the host.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use reins_sys::LogError;
use rustix::fs::{XattrFlags, setxattr};

use super::network;
use super::places::{ROOT, SUDO, SYSTEM, UPPER, under};
use crate::messages::{PrivateFile, Setup};

/// A file of password hashes, the file that lists its names, and the rest of a line without a password.
const PASSWORD_FILES: [(&str, &str, &str); 2] =
    [("/etc/shadow", "/etc/passwd", ":*:::::::"), ("/etc/gshadow", "/etc/group", ":*::")];

/// What the guest needs and an image may lack, with the mode of each.
const USUAL_FOLDERS: [(&str, u32); 7] = [
    ("/dev", 0o755),
    ("/etc", 0o755),
    ("/proc", 0o755),
    ("/sys", 0o755),
    ("/tmp", 0o1777),
    ("/usr/bin", 0o755),
    ("/var/tmp", 0o1777),
];

/// Puts an empty twin of each into the upper layer, unless an earlier run has.
pub fn replace_private(files: &[PrivateFile]) {
    for file in files {
        if under(UPPER, &file.path).symlink_metadata().is_err() {
            create_twin(file).log_error("replace a private file");
        }
    }
}

fn create_twin(file: &PrivateFile) -> io::Result<()> {
    // Not every host has each of the files that are always private.
    under(SYSTEM, &file.path).symlink_metadata()?;
    for folder in Vec::from_iter(file.path.ancestors().skip(1)).into_iter().rev() {
        if !under(UPPER, folder).exists() {
            fs::create_dir(under(UPPER, folder))?;
            copy_owner_and_mode(folder)?;
        }
    }
    let twin = under(UPPER, &file.path);
    if file.is_folder {
        fs::create_dir(&twin)?;
        setxattr(&twin, "trusted.overlay.opaque", b"y", XattrFlags::empty())?;
    } else {
        fs::write(&twin, first_content(&file.path)?)?;
    }
    copy_owner_and_mode(&file.path)
}

fn first_content(path: &Path) -> io::Result<String> {
    let Some((_, list, rest)) = PASSWORD_FILES.iter().find(|(known, ..)| path == Path::new(known))
    else {
        return Ok(String::new());
    };
    let list = fs::read_to_string(under(SYSTEM, list))?;
    let names = list.lines().filter_map(|line| Some(line.split_once(':')?.0));
    Ok(names.map(|name| format!("{name}{rest}\n")).collect())
}

fn copy_owner_and_mode(path: &Path) -> io::Result<()> {
    let original = under(SYSTEM, path).metadata()?;
    chown(under(UPPER, path), Some(original.uid()), Some(original.gid()))?;
    fs::set_permissions(under(UPPER, path), original.permissions())
}

/// Adds what a container engine would, and what the run brings from the host.
pub fn complete_image(
    files: &[(PathBuf, Vec<u8>)],
    symlinks: &[(PathBuf, PathBuf)],
) -> io::Result<()> {
    for (folder, mode) in USUAL_FOLDERS {
        if under(ROOT, folder).symlink_metadata().is_err() {
            fs::create_dir_all(under(ROOT, folder))?;
            fs::set_permissions(under(ROOT, folder), fs::Permissions::from_mode(mode))?;
        }
    }
    for (place, content) in files {
        remove(&under(ROOT, place))?;
        fs::write(under(ROOT, place), content)?;
    }
    for (place, target) in symlinks {
        let link = under(ROOT, place);
        // The guest may have installed its own program there since.
        if link.symlink_metadata().is_err() {
            fs::create_dir_all(link.parent().unwrap_or(&link))?;
            symlink(target, link)?;
        }
    }
    Ok(())
}

/// Writes those that must be right at each start, whatever a package has done to them.
pub fn write(setup: &Setup) -> io::Result<()> {
    let resolver = under(ROOT, "/etc/resolv.conf");
    let hosts_settings = fs::read_to_string(under(SYSTEM, "/etc/resolv.conf")).unwrap_or_default();
    let search =
        hosts_settings.lines().rfind(|line| line.starts_with("search")).unwrap_or_default();
    remove(&resolver)?;
    fs::write(resolver, format!("nameserver {}\n{search}\n", network::RESOLVER))?;

    let sudo = under(ROOT, "/usr/bin/sudo");
    remove(&sudo)?;
    symlink(SUDO, sudo)?;
    add_user(setup)
}

/// The host may know its user from a directory service, which the guest cannot reach.
fn add_user(setup: &Setup) -> io::Result<()> {
    let path = under(ROOT, "/etc/passwd");
    let users = fs::read_to_string(&path)?;
    let uid = setup.user.uid.to_string();
    if users.lines().any(|line| line.split(':').nth(2) == Some(&uid)) {
        return Ok(());
    }
    let variable = |wanted: &str, default| {
        let found = setup.environment.iter().find(|(name, _)| name == wanted);
        found.and_then(|(_, value)| value.to_str()).unwrap_or(default)
    };
    let name = variable("USER", "user");
    let home = variable("HOME", "/");
    let shell = variable("SHELL", "/bin/sh");
    fs::write(path, format!("{users}{name}:x:{uid}:{}::{home}:{shell}\n", setup.user.gid))
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
