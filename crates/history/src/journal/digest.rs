//! The length and hash by which a content is recognised and checked.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use reins_sys::Sha256;
use rustix::fs::SeekFrom;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

const BLOCK: u64 = 1 << 20;

/// The hash is plain SHA-256, unless the content has whole blocks of zeros. Those are hashed by
/// their numbers alone, so that the holes of a sparse file cost nothing and change nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest {
    pub length: u64,
    #[serde(with = "hex")]
    pub hash: [u8; 32],
    /// Whether there were blocks of zeros.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sparse: bool,
}

struct Hasher {
    data: Sha256,
    zero_blocks: Option<Sha256>,
    length: u64,
}

impl Digest {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let mut hasher = Hasher::new();
        for block in bytes.chunks(BLOCK as usize) {
            hasher.add(block);
        }
        hasher.finish()
    }

    /// Hashes as much as the file has when this starts.
    pub fn of_file(file: &File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let mut hasher = Hasher::new();
        let mut buffer = vec![0; length.min(BLOCK) as usize];
        let mut data_starts = 0;
        while hasher.length < length {
            let offset = hasher.length;
            let size = BLOCK.min(length - offset);
            if size == BLOCK && data_starts <= offset {
                data_starts = next_data(file, offset).unwrap_or(length);
            }
            if size == BLOCK && data_starts >= offset + BLOCK {
                hasher.add_zeros();
                continue;
            }
            let block = &mut buffer[..size as usize];
            file.read_exact_at(block, offset)?;
            hasher.add(block);
        }
        Ok(hasher.finish())
    }
}

impl Hasher {
    fn new() -> Self {
        Self { data: Sha256::default(), zero_blocks: None, length: 0 }
    }

    fn add(&mut self, block: &[u8]) {
        static ZEROS: [u8; 4096] = [0; 4096];
        if block.len() as u64 == BLOCK && block.chunks(ZEROS.len()).all(|page| page == ZEROS) {
            self.add_zeros();
        } else {
            self.data.update(block);
            self.length += block.len() as u64;
        }
    }

    fn add_zeros(&mut self) {
        let numbers = self.zero_blocks.get_or_insert_default();
        numbers.update(&(self.length / BLOCK).to_le_bytes());
        self.length += BLOCK;
    }

    fn finish(self) -> Digest {
        let sparse = self.zero_blocks.is_some();
        let mut hash = self.data.finish();
        if let Some(mut numbers) = self.zero_blocks {
            numbers.update(&hash);
            hash = numbers.finish();
        }
        Digest { length: self.length, hash, sparse }
    }
}

/// Where the first data at or after `offset` is. `None` if only a hole follows.
pub fn next_data(file: &File, offset: u64) -> Option<u64> {
    match rustix::fs::seek(file, SeekFrom::Data(offset)) {
        Ok(start) => Some(start),
        Err(Errno::NXIO) => None,
        // A filesystem that cannot tell has no holes.
        Err(_) => Some(offset),
    }
}

#[cfg(test)]
mod tests {
    use sha2::{Digest as _, Sha256};

    use super::*;

    #[test]
    fn holes_hash_as_the_zeros_that_they_stand_for() {
        let file = tempfile::tempfile().unwrap();
        let mut bytes = vec![0; 4 * BLOCK as usize + 5];
        file.set_len(bytes.len() as u64).unwrap();
        file.write_all_at(b"x", 2 * BLOCK + 1).unwrap();
        bytes[2 * BLOCK as usize + 1] = b'x';
        assert_eq!(Digest::of_file(&file).unwrap(), Digest::of_bytes(&bytes));

        bytes.swap(2 * BLOCK as usize + 1, BLOCK as usize + 1);
        assert_ne!(Digest::of_file(&file).unwrap(), Digest::of_bytes(&bytes));
    }

    #[test]
    fn other_contents_have_their_sha256() {
        assert_eq!(Digest::of_bytes(b"text").hash[..], Sha256::digest(b"text")[..]);
    }
}
