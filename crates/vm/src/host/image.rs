//! A container image as the guest's system. virtiofsd cannot reach the state folder, so the guest
//! gets the image as a read-only disk.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::NamedTempFile;

use super::parts::output_of;
use crate::attempt::Attempt;
use crate::messages::ImageSetup;

/// Room for ext4's own tables. The file is sparse, so it takes only what is used.
const SPARE_BYTES: u64 = 64 << 20;
const BYTES_PER_NAME: u64 = 8192;
const SPARE_NAMES: u64 = 64;

/// An unpacked image, for [`Guest::image`](super::Guest::image).
pub struct GuestImage {
    /// Its files.
    pub root: PathBuf,
    /// Where its disk is kept between runs.
    pub disk: PathBuf,
    /// The size of its files.
    pub bytes: u64,
    /// How many files and folders it has.
    pub names: u64,
    /// What the guest adds to it.
    pub setup: ImageSetup,
}

impl GuestImage {
    /// Opens the disk, which the first run makes.
    pub(super) fn open_disk(&self, mke2fs: &Path) -> io::Result<File> {
        if !self.disk.exists() {
            self.make_disk(mke2fs).attempt("make a disk of the image")?;
        }
        File::open(&self.disk).attempt("open the image's disk")
    }

    fn make_disk(&self, mke2fs: &Path) -> io::Result<()> {
        let draft = NamedTempFile::new_in(self.disk.parent().unwrap_or(&self.disk))?;
        let size = self.bytes + self.bytes / 8 + self.names * BYTES_PER_NAME + SPARE_BYTES;
        draft.as_file().set_len(size.next_multiple_of(1 << 20))?;
        let mut format = Command::new(mke2fs);
        format.args(["-q", "-F", "-t", "ext4", "-b", "4096", "-m", "0", "-O", "^has_journal"]);
        format.args(["-N", &(self.names + SPARE_NAMES).to_string()]);
        output_of(format.arg("-d").arg(&self.root).arg(draft.path()))?;
        draft.persist(&self.disk)?;
        Ok(())
    }
}
