//! The symlinks of a merged `/usr`, such as `/lib`. Nearly every program starts by opening its
//! libraries through one, and a path with no symlink is opened in one step.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;

use reins_sys::file::fd_path;
use rustix::fs::Access;

const FOLDERS: [&str; 4] = ["/lib", "/lib64", "/bin", "/sbin"];

/// Each link's path and its target's, both with a trailing slash.
pub struct SystemLinks(Vec<(Vec<u8>, Vec<u8>)>);

impl SystemLinks {
    /// Finds none for a user who could change them. `root` is that of the run's own mounts.
    pub fn find(root: Option<&OwnedFd>) -> Self {
        let root = root.map_or_else(|| "/".into(), fd_path);
        let mut links = Vec::new();
        if rustix::fs::access(&root, Access::WRITE_OK).is_ok() {
            return Self(links);
        }
        for folder in FOLDERS {
            if let Ok(target) = std::fs::read_link(root.join(&folder[1..])) {
                let target = std::path::Path::new("/").join(target).join("");
                links.push((format!("{folder}/").into(), target.into_os_string().into_vec()));
            }
        }
        Self(links)
    }

    /// An absolute path, with any such link replaced by its target.
    pub fn resolve(&self, path: &[u8]) -> Vec<u8> {
        for (link, target) in &self.0 {
            if let Some(rest) = path.strip_prefix(&link[..]) {
                return [target, rest].concat();
            }
        }
        path.to_vec()
    }
}
