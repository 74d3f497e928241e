//! A folder that stands for `/`, whose symlinks lead where they would for a program inside it.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::error::invalid;

/// As in Linux.
const MAX_SYMLINKS: usize = 40;

/// An image's files.
#[derive(Clone, Debug)]
pub struct Root(pub(crate) PathBuf);

impl Root {
    /// Where they are on the host.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Where a path of the image is on the host. No folder in it may be a symlink.
    pub(crate) fn on_host(&self, path: &Path) -> PathBuf {
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The absolute path, with no symlink in it, that `path` leads to in the image. It need not
    /// exist. Fails if `..` would lead above the root.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let mut resolved = PathBuf::from("/");
        let mut pending = reversed_names(path);
        let mut symlinks = 0;
        while let Some(name) = pending.pop() {
            if name == ".." {
                if !resolved.pop() {
                    return Err(outside());
                }
                continue;
            }
            resolved.push(name);
            let Ok(target) = fs::read_link(self.on_host(&resolved)) else { continue };
            symlinks += 1;
            if symlinks > MAX_SYMLINKS {
                return Err(rustix::io::Errno::LOOP.into());
            }
            resolved.pop();
            if target.is_absolute() {
                resolved = "/".into();
            }
            pending.extend(reversed_names(&target));
        }
        Ok(resolved)
    }

    /// Like [`Root::resolve`], but does not follow the last name.
    pub fn resolve_name(&self, path: &Path) -> io::Result<PathBuf> {
        match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) => Ok(self.resolve(folder)?.join(name)),
            _ => self.resolve(path),
        }
    }

    /// Whether `path` leads to something in the image.
    pub fn has(&self, path: &Path) -> bool {
        self.resolve(path).is_ok_and(|resolved| self.on_host(&resolved).exists())
    }

    /// The content of a file of the image.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(self.on_host(&self.resolve(path)?))
    }
}

pub fn outside() -> io::Error {
    invalid("it would land outside the image's root")
}

fn reversed_names(path: &Path) -> Vec<OsString> {
    let is_name =
        |part: &Component<'_>| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().rev().filter(is_name).map(|part| part.as_os_str().to_owned()).collect()
}
