//! Paths and attributes, which need not be text.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, Serializer};

/// Bytes that are stored as a string where they are UTF-8, and else as numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "Spelling")]
pub struct Bytes(pub Vec<u8>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Numbers(Vec<u8>),
}

impl From<Spelling> for Bytes {
    fn from(spelling: Spelling) -> Self {
        match spelling {
            Spelling::Text(text) => Self(text.into_bytes()),
            Spelling::Numbers(bytes) => Self(bytes),
        }
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match std::str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => self.0.serialize(serializer),
        }
    }
}

impl Bytes {
    /// The bytes as a path.
    pub fn path(&self) -> &Path {
        OsStr::from_bytes(&self.0).as_ref()
    }

    /// If this path is at or under `from`, puts it in the same place under `to`.
    pub(crate) fn relocate(&mut self, from: &Path, to: &Path) {
        if let Ok(inner) = self.path().strip_prefix(from) {
            *self = to.iter().chain(inner).collect::<PathBuf>().as_path().into();
        }
    }
}

impl From<&Path> for Bytes {
    fn from(path: &Path) -> Self {
        Self(path.as_os_str().as_bytes().to_vec())
    }
}

impl From<Bytes> for PathBuf {
    fn from(bytes: Bytes) -> Self {
        OsString::from_vec(bytes.0).into()
    }
}
