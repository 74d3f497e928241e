//! Reads a repository's objects through `git cat-file`.
//!
//! The run can write to `.git/objects`, and git does not check what it reads there. So each object
//! is checked against its id here.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

const MAX_OBJECT_BYTES: usize = 32 << 20;
/// A FIFO among the objects would make git wait for ever.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const SHA1_LENGTH: usize = 20;

/// A SHA-1 or SHA-256, as bytes.
pub type ObjectId = Vec<u8>;

pub struct Object {
    pub kind: String,
    pub content: Vec<u8>,
}

pub struct TreeEntry {
    pub id: ObjectId,
    pub is_symlink: bool,
}

/// The id of an object, by the same hash as `like`.
pub fn id_of(kind: &str, content: &[u8], like: &ObjectId) -> ObjectId {
    let algorithm = if like.len() == SHA1_LENGTH { &SHA1_FOR_LEGACY_USE_ONLY } else { &SHA256 };
    let mut hasher = Context::new(algorithm);
    hasher.update(format!("{kind} {}\0", content.len()).as_bytes());
    hasher.update(content);
    hasher.finish().as_ref().to_vec()
}

pub struct Objects {
    git: Child,
    stream: BufReader<UnixStream>,
}

impl Objects {
    pub fn open(git: &Path, git_dir: &Path) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(READ_TIMEOUT))?;
        let git = Command::new(git)
            .args(["--no-replace-objects", "cat-file", "--batch"])
            .current_dir("/")
            .env_clear()
            .env("GIT_DIR", git_dir)
            // A partial clone would fetch a missing object, from a host that the run can choose.
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_ALLOW_PROTOCOL", "none")
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { git, stream: BufReader::new(ours) })
    }

    /// `None` if the object is missing or forged.
    pub fn read(&mut self, id: &ObjectId) -> io::Result<Option<Object>> {
        self.stream.get_mut().write_all(format!("{}\n", hex::encode(id)).as_bytes())?;
        let mut header = String::new();
        self.stream.read_line(&mut header)?;
        let [_, kind, size] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        let size: usize = size.parse().map_err(io::Error::other)?;
        if size > MAX_OBJECT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        // A line break follows the content.
        let mut content = vec![0; size + 1];
        self.stream.read_exact(&mut content)?;
        content.pop();
        if id_of(kind, &content, id) != *id {
            return Ok(None);
        }
        Ok(Some(Object { kind: kind.to_owned(), content }))
    }

    pub fn entry_of_tree(&mut self, tree: &ObjectId, name: &[u8]) -> io::Result<Option<TreeEntry>> {
        let Some(object) = self.read(tree)? else { return Ok(None) };
        Ok(if object.kind == "tree" { find_entry(&object.content, name, tree.len()) } else { None })
    }
}

/// Each entry of a tree is `MODE NAME\0ID`.
fn find_entry(mut entries: &[u8], wanted: &[u8], id_length: usize) -> Option<TreeEntry> {
    loop {
        let space = entries.iter().position(|&byte| byte == b' ')?;
        let end = entries.iter().position(|&byte| byte == 0)?;
        let (id, rest) = entries[end + 1..].split_at_checked(id_length)?;
        if entries.get(space + 1..end)? == wanted {
            return Some(TreeEntry { id: id.to_vec(), is_symlink: &entries[..space] == b"120000" });
        }
        entries = rest;
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        // Closing its input would not end a git that is stuck.
        if let Ok(None) = self.git.try_wait()
            && let Err(error) = self.git.kill().and_then(|()| self.git.wait())
        {
            log::debug!("cannot end git cat-file: {error}");
        }
    }
}
