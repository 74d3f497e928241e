//! Reads contents, saved or live, and never hands out a saved one that fails its check.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::OFlags;

use super::disk::{Disk, reopen, with_path};
use super::sparse::{allocated_size, copy_file, free_space};
use crate::journal::{Blob, Content, Digest, State};

/// Larger files are not merged, so the run's versions of them are known only by their hashes.
pub const MAX_MERGED_SIZE: u64 = 4 << 20;

/// Whether a content is text, by git's test: no NUL near the start.
pub fn is_text(bytes: &[u8]) -> bool {
    memchr::memchr(0, &bytes[..bytes.len().min(8000)]).is_none()
}

/// Reads the contents of one history, and of the tree as it is now.
pub struct ContentReader {
    folder: PathBuf,
    pub disk: Disk,
    /// A live file is usually compared twice in a row.
    last_live: Option<(State, Digest)>,
    last_pack: Option<(PathBuf, File)>,
}

/// A content that is ready to be read.
pub enum Source {
    Bytes(Arc<[u8]>),
    File(File),
}

impl Source {
    pub fn length(&self) -> io::Result<u64> {
        match self {
            Self::Bytes(bytes) => Ok(bytes.len() as u64),
            Self::File(file) => Ok(file.metadata()?.len()),
        }
    }

    pub fn digest(&self) -> io::Result<Digest> {
        match self {
            Self::Bytes(bytes) => Ok(Digest::of_bytes(bytes)),
            Self::File(file) => Digest::of_file(file),
        }
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Self::Bytes(bytes) => {
                bytes.get(offset as usize..).unwrap_or_default().read_exact(buffer)
            }
            Self::File(file) => file.read_exact_at(buffer, offset),
        }
    }

    pub fn to_vec(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.length()? as usize];
        self.read_at(&mut bytes, 0)?;
        Ok(bytes)
    }

    /// Replaces a file's content in place. If there is no room for it, the old content stays whole.
    pub fn overwrite(&self, to: &File) -> io::Result<()> {
        let from = match self {
            Self::Bytes(bytes) => return reins_sys::file::overwrite(to, bytes),
            Self::File(from) => from,
        };
        let room = free_space(to)? + allocated_size(&to.metadata()?);
        if room < allocated_size(&from.metadata()?) {
            return Err(rustix::io::Errno::NOSPC.into());
        }
        to.set_len(0)?;
        copy_file(from, to)
    }

    /// Fills an empty file.
    pub fn copy_to(&self, mut to: &File) -> io::Result<()> {
        match self {
            Self::Bytes(bytes) => to.write_all(bytes),
            Self::File(file) => copy_file(file, to),
        }
    }
}

impl ContentReader {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), disk: Disk::default(), last_live: None, last_pack: None }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// `None` if it was not saved, or is no regular file's. Damage is an error that names the file.
    pub fn open(&mut self, content: &Content) -> io::Result<Option<Source>> {
        Ok(Some(match content {
            Content::Memory(bytes) => Source::Bytes(bytes.clone()),
            Content::Saved(blob) => self.open_blob(blob)?,
            Content::Packed(offset, length) => self.read_packed("pack", *offset, *length)?,
            Content::Whole(number) => self.open_whole(&format!("whole-{number}"))?,
            Content::Live(path) => match self.disk.find(path)? {
                Some(found) if found.metadata.is_file() => {
                    Source::File(reopen(&found.file, OFlags::RDONLY)?)
                }
                _ => return Ok(None),
            },
            Content::Untouched
            | Content::Hashed(_)
            | Content::Target(_)
            | Content::Lost
            | Content::Rebuildable => return Ok(None),
        }))
    }

    /// `None` also if it is longer than `limit`.
    pub fn read(&mut self, state: &State, limit: u64) -> io::Result<Option<Vec<u8>>> {
        if state.size.is_some_and(|size| size > limit) {
            return Ok(None);
        }
        match self.open(&state.content)? {
            Some(source) if source.length()? <= limit => source.to_vec().map(Some),
            _ => Ok(None),
        }
    }

    /// Whether two files are of one kind and hold the same. An unknown content is like no other.
    pub fn are_same(&mut self, a: &State, b: &State) -> io::Result<bool> {
        if let Some(answer) = a.has_same_content(b) {
            return Ok(answer);
        }
        if a.content == b.content {
            return Ok(!a.content.is_missing());
        }
        if !a.is_file() || a.size.zip(b.size).is_some_and(|(a, b)| a != b) {
            return Ok(false);
        }
        let Some(first) = self.digest(a)? else { return Ok(false) };
        Ok(self.digest(b)? == Some(first))
    }

    /// Like [`ContentReader::are_same`], where a name may also be free.
    pub fn are_same_or_absent(&mut self, a: Option<&State>, b: Option<&State>) -> io::Result<bool> {
        match (a, b) {
            (Some(a), Some(b)) => self.are_same(a, b),
            (a, b) => Ok(a.is_none() && b.is_none()),
        }
    }

    pub fn digest(&mut self, state: &State) -> io::Result<Option<Digest>> {
        if let Some(digest) = state.content.digest() {
            return Ok(Some(digest));
        }
        if let Some((last, digest)) = &self.last_live
            && (&last.content, last.changed) == (&state.content, state.changed)
        {
            return Ok(Some(*digest));
        }
        let Some(source) = self.open(&state.content)? else { return Ok(None) };
        let digest = source.digest()?;
        self.last_live = Some((state.clone(), digest));
        Ok(Some(digest))
    }

    fn open_blob(&mut self, blob: &Blob) -> io::Result<Source> {
        let name = blob.file_name();
        let source = match blob.pack {
            Some((_, offset)) => self.read_packed(&name, offset, blob.digest.length)?,
            None => self.open_whole(&name)?,
        };
        if source.digest()? != blob.digest {
            return Err(self.damaged(&name, "a saved content does not match its hash"));
        }
        Ok(source)
    }

    fn open_whole(&mut self, name: &str) -> io::Result<Source> {
        let path = self.folder.join(name);
        // An adopted file still has its own mode, which may shut its owner out.
        let pinned = rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, 0.into());
        let pinned = File::from(pinned.map_err(|errno| with_path(&path)(errno.into()))?);
        Ok(Source::File(reopen(&pinned, OFlags::RDONLY).map_err(with_path(&path))?))
    }

    fn read_packed(&mut self, name: &str, offset: u64, length: u64) -> io::Result<Source> {
        if length == 0 {
            return Ok(Source::Bytes(Arc::default()));
        }
        let path = self.folder.join(name);
        let pack = match self.last_pack.take() {
            Some((last, pack)) if last == path => pack,
            _ => File::open(&path).map_err(with_path(&path))?,
        };
        if offset.saturating_add(length) > pack.metadata()?.len() {
            return Err(self.damaged(name, "it is too short"));
        }
        let mut bytes = vec![0; length as usize];
        pack.read_exact_at(&mut bytes, offset).map_err(with_path(&path))?;
        self.last_pack = Some((path, pack));
        Ok(Source::Bytes(bytes.into()))
    }

    fn damaged(&self, name: &str, why: &str) -> io::Error {
        let message = format!("{} is damaged: {why}", self.folder.join(name).display());
        io::Error::new(io::ErrorKind::InvalidData, message)
    }
}
