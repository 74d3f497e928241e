//! Where things are in the guest.

use std::path::{Path, PathBuf};

/// Places in the initramfs.
pub const INIT: &str = "/init";
pub const LIBRARIES: &str = "/libraries";
pub const MODULES: &str = "/modules";
/// The argument that makes the reins program the guest's init.
pub const INIT_FLAG: &str = "--guest-init";
/// The reins program, as the guest sees it: without its set-user-id bit, and with it.
pub const REINS: &str = "/run/reins/reins";
pub const SUDO: &str = "/run/reins/sudo";
/// Where root's tools are, which a plain user's `PATH` may lack.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Places in the initramfs.
pub const SYSTEM: &str = "/mnt/system";
pub const UPPER: &str = "/mnt/disk/upper";
pub const ROOT: &str = "/mnt/root";
/// Where an absolute path is, in a tree that is mounted at `top`.
pub fn under(top: &str, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    Path::new(top).join(path.strip_prefix("/").unwrap_or(path))
}
