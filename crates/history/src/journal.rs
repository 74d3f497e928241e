//! The stored list of changes. docs/undo.md describes the format.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io::{self, BufRead};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize, Serializer};

pub const VERSION: u32 = 1;
pub const FILE: &str = "journal.jsonl";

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

/// A file's device and inode.
pub type FileId = (u64, u64);
/// Seconds and nanoseconds.
pub type Time = (i64, i64);

/// A file as it was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub id: FileId,
    /// With the bits that give its type.
    pub mode: u32,
    pub owner: (u32, u32),
    pub links: u64,
    pub accessed: Time,
    pub modified: Time,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<(Bytes, Bytes)>,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// The change leaves the content alone, or this kind of file has none.
    Untouched,
    /// An offset and a length in the pack of small files.
    Packed(u64, u64),
    /// A file of its own, by number.
    Whole(u64),
    /// What a symlink says.
    Target(Bytes),
    /// It was not saved.
    Lost,
    /// It is in the file now at this path. Never stored.
    #[serde(skip)]
    Live(PathBuf),
}

impl State {
    pub fn new(facts: &Metadata, attributes: Vec<(Bytes, Bytes)>, content: Content) -> Self {
        Self {
            id: (facts.dev(), facts.ino()),
            mode: facts.mode(),
            owner: (facts.uid(), facts.gid()),
            links: facts.nlink(),
            accessed: (facts.atime(), facts.atime_nsec()),
            modified: (facts.mtime(), facts.mtime_nsec()),
            attributes,
            content,
        }
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub fn is_directory(&self) -> bool {
        self.kind() == FileType::Directory
    }

    pub fn is_shared(&self) -> bool {
        self.links > 1 && !self.is_directory()
    }
}

/// One line. Each is written before its effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The first line.
    Format {
        version: u32,
    },
    /// The agent starts a command.
    Point {
        seq: u64,
        command: String,
    },
    Change {
        seq: u64,
        step: Step,
    },
    /// The effect of the last `count` changes failed.
    Cancel {
        count: usize,
    },
    /// An undo starts.
    Undo,
    /// The run, undo or apply before this line made no change after this time.
    Settled {
        time: Time,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// A new name. What is `imported` from scratch may have more beneath it.
    Create {
        path: Bytes,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        imported: bool,
    },
    Modify {
        path: Bytes,
        was: State,
    },
    Delete {
        path: Bytes,
        was: State,
    },
    Rename {
        from: Bytes,
        to: Bytes,
        inode: u64,
        exchange: bool,
    },
}

/// Every whole line, without the changes that failed.
pub fn read(folder: &Path) -> io::Result<Vec<Entry>> {
    let file = match std::fs::File::open(folder.join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other?,
    };
    let (mut lines, mut line, mut entries) = (io::BufReader::new(file), Vec::new(), Vec::new());
    while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        match serde_json::from_slice(&line)
            .map_err(|cause| io::Error::other(format!("the run's journal is damaged: {cause}")))?
        {
            Entry::Format { version } if version > VERSION => {
                return Err(io::Error::other(format!(
                    "journal format {version} needs a newer reins"
                )));
            }
            Entry::Format { .. } => {}
            Entry::Cancel { count } => {
                // A command may have started in between.
                for _ in 0..count {
                    entries
                        .iter()
                        .rposition(|entry| matches!(entry, Entry::Change { .. }))
                        .map(|last| entries.remove(last));
                }
            }
            entry => entries.push(entry),
        }
        line.clear();
    }
    Ok(entries)
}
