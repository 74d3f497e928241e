//! Finds the system's files that the user may not read, such as a package manager's locks.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::messages::PrivateFile;

const SEARCHED: [&str; 2] = ["/etc", "/var"];
/// Their entries are other users' own, or too many to search.
const SKIPPED: [&str; 3] = ["/var/tmp", "/var/home", "/var/lib/dpkg/info"];
/// When reins runs as root, it is the policy that keeps these from the guest.
const ALWAYS_PRIVATE: [&str; 4] = ["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-"];
/// The search goes nearest first, and ends after this many names.
const MAX_NAMES: usize = 20_000;

pub fn find() -> Vec<PrivateFile> {
    let mut private = Vec::new();
    let mut pending = VecDeque::from(SEARCHED.map(|folder| (PathBuf::from(folder), true)));
    pending.push_back(("/root".into(), true));
    let mut names = 0;
    while let Some((path, is_folder)) = pending.pop_front() {
        if is_private(&path, is_folder) {
            private.push(PrivateFile { path, is_folder });
        } else if is_folder && is_searched(&path) {
            for entry in path.read_dir().into_iter().flatten().flatten().take(MAX_NAMES - names) {
                names += 1;
                if let Ok(kind) = entry.file_type()
                    && (kind.is_dir() || kind.is_file())
                    && entry.file_name().to_str().is_some()
                {
                    pending.push_back((entry.path(), kind.is_dir()));
                }
            }
        }
    }
    private
}

fn is_searched(folder: &Path) -> bool {
    SEARCHED.iter().any(|top| folder.starts_with(top))
        && SKIPPED.iter().all(|skipped| folder != Path::new(skipped))
}

fn is_private(path: &Path, is_folder: bool) -> bool {
    let needed = if is_folder { Access::EXEC_OK } else { Access::READ_OK };
    rustix::fs::access(path, needed) == Err(rustix::io::Errno::ACCESS)
        || ALWAYS_PRIVATE.iter().any(|always| path == Path::new(always))
}
