//! Reads and replaces a settings file, so that nothing of it is ever lost.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const MAX_BYTES: usize = 16 << 20;

/// `None` if there is no such file.
pub fn read(path: &Path) -> io::Result<Option<String>> {
    let content = match reins_sys::file::read_small(path, MAX_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
        other => other?,
    };
    // UTF-16 with no byte-order mark is valid UTF-8, but for its zeros.
    let text = String::from_utf8(content).ok().filter(|text| !text.contains('\0'));
    text.map(Some).ok_or_else(|| io::Error::other("it is not UTF-8; save it so, and try again"))
}

pub fn create(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::File::create_new(path)?.write_all(text.as_bytes())
}

/// Returns the backup, which never takes the place of an earlier one. A symlink stays a symlink.
pub fn replace(path: &Path, old: &str, new: &str) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    let permissions = real.metadata()?.permissions();
    if permissions.readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    let replacement = draft_beside(&real, new, &permissions)?;
    let mut backup = path.with_added_extension("reins.bak");
    for number in 2.. {
        if backup.symlink_metadata().is_err() {
            break;
        }
        backup = path.with_added_extension(format!("reins.{number}.bak"));
    }
    draft_beside(path, old, &permissions)?.persist_noclobber(&backup)?;
    replacement.persist(real)?;
    Ok(backup)
}

fn draft_beside(path: &Path, text: &str, permissions: &Permissions) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(permissions.clone())?;
    draft.as_file().sync_all()?;
    Ok(draft)
}
