//! A file at one moment: its metadata, and where its content can be found.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::digest::Digest;

/// A file's device and inode.
pub type FileId = (u64, u64);
/// A file's id and birth time, since inode numbers are used again.
pub type Identity = (FileId, Option<Time>);
/// Seconds and nanoseconds since 1970.
pub type Time = (i64, i64);

/// Later than anything.
pub const END_OF_TIME: Time = (i64::MAX, 0);

pub fn time_of(time: SystemTime) -> Time {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    (since.as_secs() as i64, since.subsec_nanos().into())
}

pub fn system_time((seconds, nanoseconds): Time) -> SystemTime {
    UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32)
}

pub fn now() -> Time {
    time_of(SystemTime::now())
}

pub fn identity_of(metadata: &Metadata) -> Identity {
    ((metadata.dev(), metadata.ino()), metadata.created().ok().map(time_of))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub id: FileId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub born: Option<Time>,
    /// With the bits that give its type.
    pub mode: u32,
    pub owner: (u32, u32),
    pub links: u64,
    /// Format 1 has none.
    #[serde(default)]
    pub size: Option<u64>,
    pub accessed: Time,
    pub modified: Time,
    /// Its `ctime`. Format 1 has none.
    #[serde(default)]
    pub changed: Time,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<(Bytes, Bytes)>,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// The change leaves the content alone, or this kind of file has none.
    Untouched,
    Saved(Blob),
    /// It was not saved, but it can be recognised.
    Hashed(Digest),
    /// What a symlink says.
    Target(Bytes),
    /// It was not saved.
    Lost,
    /// Build output for which there was no room.
    Rebuildable,
    /// Format 1: an offset and a length in the file `pack`.
    Packed(u64, u64),
    /// Format 1: the file `whole-N`.
    Whole(u64),
    /// It is in the file that is now at this path. Never stored.
    #[serde(skip)]
    Live(PathBuf),
    /// The result of a merge. Never stored.
    #[serde(skip)]
    Memory(Arc<[u8]>),
}

/// A saved content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    /// The number of a pack, and an offset in it. With none, it is a file named after its hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pack: Option<(u32, u64)>,
}

impl Blob {
    /// The file that holds it, in the hilineage's folder.
    pub fn file_name(&self) -> String {
        match self.pack {
            Some((number, _)) => pack_name(number),
            None => format!("whole-{}", hex::encode(self.digest.hash)),
        }
    }
}

pub fn pack_name(number: u32) -> String {
    format!("pack-{number}")
}

impl Content {
    pub fn digest(&self) -> Option<Digest> {
        match self {
            Self::Saved(blob) => Some(blob.digest),
            Self::Hashed(digest) => Some(*digest),
            Self::Memory(bytes) => Some(Digest::of_bytes(bytes)),
            _ => None,
        }
    }

    /// Whether the bytes are nowhere to be had.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Hashed(_) | Self::Lost | Self::Rebuildable)
    }
}

impl State {
    pub fn new(metadata: &Metadata, attributes: Vec<(Bytes, Bytes)>, content: Content) -> Self {
        let (id, born) = identity_of(metadata);
        Self {
            id,
            born,
            mode: metadata.mode(),
            owner: (metadata.uid(), metadata.gid()),
            links: metadata.nlink(),
            size: Some(metadata.len()),
            accessed: (metadata.atime(), metadata.atime_nsec()),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            attributes,
            content,
        }
    }

    /// A regular file that is yet to be made, with the mode and owner of `like` if there is one.
    pub fn of_bytes(bytes: Vec<u8>, like: Option<&Self>) -> Self {
        let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        Self {
            id: like.map_or((0, 0), |like| like.id),
            born: like.and_then(|like| like.born),
            mode: like.map_or(0o100_644, |like| like.mode),
            owner: like.map_or(own, |like| like.owner),
            links: 1,
            size: Some(bytes.len() as u64),
            accessed: now(),
            modified: now(),
            changed: now(),
            attributes: like.map(|like| like.attributes.clone()).unwrap_or_default(),
            content: Content::Memory(bytes.into()),
        }
    }

    pub fn with_content(&self, content: Content) -> Self {
        Self { content, ..self.clone() }
    }

    pub fn identity(&self) -> Identity {
        (self.id, self.born)
    }

    /// Whether both are states of one inode. A birth time that is unknown does not count against.
    pub fn is_same_file(&self, other: &Self) -> bool {
        let has_same_birth = self.born.zip(other.born).is_none_or(|(own, theirs)| own == theirs);
        self.id == other.id && has_same_birth && self.kind() == other.kind()
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub fn is_file(&self) -> bool {
        self.kind() == FileType::RegularFile
    }

    pub fn is_directory(&self) -> bool {
        self.kind() == FileType::Directory
    }

    /// Whether it has other names, through hard links.
    pub fn is_shared(&self) -> bool {
        self.links > 1 && !self.is_directory()
    }

    /// Whether two states hold the same, if that can be told without reading either.
    pub fn has_same_content(&self, other: &Self) -> Option<bool> {
        if self.kind() != other.kind() {
            return Some(false);
        }
        match (self.kind(), &self.content, &other.content) {
            (_, Content::Target(own), Content::Target(theirs)) => Some(own == theirs),
            (FileType::Symlink, ..) => None,
            (FileType::RegularFile, own, theirs) => Some(own.digest()? == theirs.digest()?),
            _ => Some(true),
        }
    }
}
