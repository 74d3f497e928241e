//! Makes the user the owner of files that a container has made, so that they can be undone.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use walkdir::WalkDir;

use crate::host::Owners;

/// Where the helper has the bind's source.
pub const FILES: &str = "/files";
/// The paths in there, each ended by a NUL. This file's owner is the user, as the container
/// numbers them.
pub const LIST: &str = "/list";

pub fn hand_back(owners: Owners) -> io::Result<()> {
    let user = Path::new(LIST).metadata()?;
    let list = std::fs::read(LIST)?;
    for path in list.split_inclusive(|&byte| byte == 0) {
        let top = Path::new(FILES).join(OsStr::from_bytes(&path[..path.len() - 1]));
        // An empty path would leave a slash, which a file cannot have.
        let top = top.components().as_path();
        // A running container may remove files meanwhile.
        for entry in WalkDir::new(top).follow_root_links(false).into_iter().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.uid() == user.uid() || owners == Owners::Root && metadata.uid() != 0 {
                continue;
            }
            match lchown(entry.path(), Some(user.uid()), Some(user.gid())) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
    Ok(())
}
