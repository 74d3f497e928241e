//! Where saved contents are: small files end to end in a pack, and each large one by itself.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::fs::{AtFlags, CWD, OFlags};

use crate::disk::{Disk, reopen, through};
use crate::journal::{Content, State};

const PACK: &str = "pack";

pub fn private_file(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn whole_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("whole-{number}"))
}

pub struct Writer {
    folder: PathBuf,
    pack: File,
    pack_length: AtomicU64,
    next_number: AtomicU64,
}

impl Writer {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let pack = private_file(&folder.join(PACK))?;
        let numbers = fs::read_dir(folder)?.flatten().filter_map(|entry| {
            entry.file_name().to_str()?.strip_prefix("whole-")?.parse::<u64>().ok()
        });
        let next_number = AtomicU64::new(numbers.max().map_or(0, |last| last + 1));
        Ok(Self {
            folder: folder.to_owned(),
            pack_length: AtomicU64::new(pack.metadata()?.len()),
            pack,
            next_number,
        })
    }

    pub fn pack(&self, file: &File, length: u64) -> io::Result<Content> {
        // One more byte than expected shows the end of the file without a second call.
        let mut bytes = vec![0; length as usize + 1];
        if file.read_at(&mut bytes, 0).is_ok_and(|count| count as u64 == length) {
            bytes.pop();
        } else {
            bytes.clear();
            reopen(file, OFlags::RDONLY)?.read_to_end(&mut bytes)?;
        }
        let offset = self.pack_length.fetch_add(bytes.len() as u64, Relaxed);
        self.pack.write_all_at(&bytes, offset).map(|()| Content::Packed(offset, bytes.len() as u64))
    }

    /// Keeps a file that is about to lose its only name, at no cost. Fails across filesystems.
    pub fn adopt(&self, file: &File) -> io::Result<u64> {
        let number = self.next_number.fetch_add(1, Relaxed);
        rustix::fs::linkat(
            CWD,
            through(file),
            CWD,
            whole_path(&self.folder, number),
            AtFlags::SYMLINK_FOLLOW,
        )?;
        Ok(number)
    }

    pub fn copy(&self, file: &File) -> io::Result<u64> {
        let number = self.next_number.fetch_add(1, Relaxed);
        let path = whole_path(&self.folder, number);
        let (mut from, mut to) = (reopen(file, OFlags::RDONLY)?, private_file(&path)?);
        let copied = rustix::fs::ioctl_ficlone(&to, &from)
            .or_else(|_| io::copy(&mut from, &mut to).map(drop));
        copied.map(|()| number).inspect_err(|_| _ = fs::remove_file(path))
    }

    /// Replaces an adopted file with a copy, because the run can still reach the original.
    pub fn disown(&self, number: u64, file: &File) -> io::Result<()> {
        fs::rename(whole_path(&self.folder, self.copy(file)?), whole_path(&self.folder, number))
    }
}

/// The bytes of a regular file, saved or live. `None` if they are gone.
pub fn open(
    folder: &Path,
    content: &Content,
    disk: &mut Disk,
) -> io::Result<Option<io::Take<File>>> {
    let pinned = match content {
        Content::Packed(offset, length) => {
            let mut pack = File::open(folder.join(PACK))?;
            pack.seek(io::SeekFrom::Start(*offset))?;
            return Ok(Some(pack.take(*length)));
        }
        Content::Whole(number) => disk.find(&whole_path(folder, *number))?,
        Content::Live(path) => disk.find(path)?,
        Content::Untouched | Content::Target(_) | Content::Lost => None,
    };
    let file = pinned
        .filter(|found| found.facts.is_file())
        .map(|found| Ok(reopen(&found.file, OFlags::RDONLY)?.take(found.facts.len())));
    file.transpose()
}

/// Whether two files are of one kind and hold the same.
pub fn are_same(folder: &Path, a: &State, b: &State, disk: &mut Disk) -> io::Result<bool> {
    match a.kind() {
        kind if kind != b.kind() => Ok(false),
        rustix::fs::FileType::RegularFile if a.content != b.content => {
            open(folder, &a.content, disk)?
                .zip(open(folder, &b.content, disk)?)
                .map_or(Ok(false), |(a, b)| are_equal(a, b))
        }
        _ => Ok(a.content == b.content),
    }
}

fn are_equal(mut a: io::Take<File>, mut b: io::Take<File>) -> io::Result<bool> {
    if a.limit() != b.limit() {
        return Ok(false);
    }
    let [mut left, mut right] = [(); 2].map(|()| vec![0; a.limit().min(1 << 16) as usize]);
    while let count @ 1.. = a.read(&mut left)? {
        if b.read_exact(&mut right[..count]).is_err() || left[..count] != right[..count] {
            return Ok(false);
        }
    }
    Ok(true)
}
