//! `log_file`: one plain line for each write to the workspace.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use reins_model::text;

/// What happened to a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// It went ahead at once.
    Allowed,
    /// It went ahead after a delay.
    Throttled,
    /// It did not happen.
    Denied,
}

/// A file that any number of runs append to.
pub struct WriteLog {
    path: PathBuf,
    file: Mutex<OpenFile>,
}

struct OpenFile {
    file: File,
    inode: u64,
}

fn open(path: &Path) -> io::Result<OpenFile> {
    let file = File::options().append(true).create(true).mode(0o640).open(path)?;
    let inode = file.metadata()?.ino();
    Ok(OpenFile { file, inode })
}

impl WriteLog {
    /// Opens or creates it.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.to_owned(), file: Mutex::new(open(path)?) })
    }

    /// Appends a line in one write, which the kernel never mixes with another run's.
    pub fn append(
        &self,
        disposition: Disposition,
        path: &Path,
        sha256: &[u8; 32],
        bytes: u64,
    ) -> io::Result<()> {
        let word = match disposition {
            Disposition::Allowed => "ALLOWED",
            Disposition::Throttled => "THROTTLED",
            Disposition::Denied => "DENIED",
        };
        let path = text::escape_bytes(path.as_os_str().as_encoded_bytes(), |character| {
            character.is_control() || "|\\".contains(character)
        });
        let line = format!(
            "{:.0} | {word} | {path} | sha256:{} | {bytes} bytes\n",
            jiff::Timestamp::now(),
            hex::encode(sha256)
        );
        let mut current = self.file.lock();
        // After a rotation, lines go to the old file until a new one can be opened.
        if self.path.metadata().map_or(true, |metadata| metadata.ino() != current.inode)
            && let Ok(fresh) = open(&self.path)
        {
            *current = fresh;
        }
        current.file.write_all(line.as_bytes())
    }
}
