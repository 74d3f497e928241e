//! An object in a file of its own.

use std::io::Read;

use flate2::read::ZlibDecoder;

/// The start of the file that a loose object stores, up to `limit` bytes. `None` if it is no blob.
pub fn blob(object: impl Read, limit: usize) -> Option<Vec<u8>> {
    let mut inflated = Vec::new();
    ZlibDecoder::new(object).take(limit as u64).read_to_end(&mut inflated).ok()?;
    let header_end = memchr::memchr(0, &inflated)?;
    inflated.starts_with(b"blob ").then(|| inflated.split_off(header_end + 1))
}
