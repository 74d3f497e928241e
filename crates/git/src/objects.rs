//! Reads a repository's objects through `git cat-file`.
//!
//! The run can write to `.git/objects`, and git does not check what it reads there. So each object
//! is checked against its id here.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::hash::ObjectFormat;
use crate::program::Git;

const MAX_OBJECT_BYTES: usize = 32 << 20;
/// A FIFO among the objects would make git wait for ever.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// A SHA-1 or SHA-256, as bytes.
pub type ObjectId = Vec<u8>;

pub(crate) struct Object {
    pub kind: String,
    pub content: Vec<u8>,
}

pub(crate) struct TreeEntry {
    pub id: ObjectId,
    pub is_symlink: bool,
}

/// The id of an object, by the same hash as `like`.
pub(crate) fn id_of(kind: &str, content: &[u8], like: &ObjectId) -> ObjectId {
    let header = format!("{kind} {}\0", content.len());
    ObjectFormat::of_id(like).hash(&[header.as_bytes(), content])
}

/// Reads the objects of one repository.
pub struct Objects {
    git: Child,
    stream: BufReader<UnixStream>,
}

impl Objects {
    /// Starts git, which ends when this is dropped.
    pub fn open(git: &Git, git_dir: &Path) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(READ_TIMEOUT))?;
        let git = git
            .command_in(git_dir)
            .args(["cat-file", "--batch"])
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { git, stream: BufReader::new(ours) })
    }

    /// `None` if the object is missing or forged.
    pub(crate) fn read(&mut self, id: &ObjectId) -> io::Result<Option<Object>> {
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

    /// The content of a blob.
    pub fn blob(&mut self, id: &ObjectId) -> io::Result<Option<Vec<u8>>> {
        Ok(self.read(id)?.map(|object| object.content))
    }

    /// The content that a commit has at a path.
    pub fn file_in(&mut self, commit: &ObjectId, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let text = self.blob(commit)?.unwrap_or_default();
        let digits = text.strip_prefix(b"tree ").and_then(|rest| rest.get(..2 * commit.len()));
        let Some(mut id) = digits.and_then(|digits| hex::decode(digits).ok()) else {
            return Ok(None);
        };
        for name in path {
            let Some(entry) = self.entry_of_tree(&id, name.as_encoded_bytes())? else {
                return Ok(None);
            };
            id = entry.id;
        }
        self.blob(&id)
    }

    pub(crate) fn entry_of_tree(
        &mut self,
        tree: &ObjectId,
        name: &[u8],
    ) -> io::Result<Option<TreeEntry>> {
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
