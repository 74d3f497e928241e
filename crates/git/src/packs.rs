//! Where a repository keeps its objects: loose, in packs, and in the stores of other repositories.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::files::read_regular;

const INDEX_HEADER: [u8; 8] = *b"\xfftOc\0\0\0\x02";
const FAN_OUT_START: u64 = 8;
const IDS_START: u64 = FAN_OUT_START + 256 * 4;
const MAX_STORES: usize = 16;

/// A repository's `objects` folder, followed by those of its alternates.
pub fn stores(common_dir: &Path) -> Vec<PathBuf> {
    let mut stores = vec![common_dir.join("objects")];
    for next in 0..MAX_STORES {
        let Some(store) = stores.get(next).cloned() else { break };
        let text = read_regular(&store.join("info/alternates")).unwrap_or_default();
        for line in text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            stores.extend(store.join(OsStr::from_bytes(line)).canonicalize());
        }
    }
    stores
}

/// The file that an object has in a store, unless it is packed.
pub fn loose_path(store: &Path, id: &[u8]) -> PathBuf {
    store.join(hex::encode(&id[..1])).join(hex::encode(&id[1..]))
}

/// Searches a pack index of version 2, as gitformat-pack(5) describes it. `read_at` fills a buffer
/// from an offset of the index.
pub fn index_contains(
    read_at: impl Fn(&mut [u8], u64) -> io::Result<()>,
    id: &[u8],
) -> io::Result<bool> {
    let mut header = [0; 8];
    read_at(&mut header, 0)?;
    if header != INDEX_HEADER {
        return Ok(false);
    }
    let count_up_to = |first_byte: u8| {
        let mut count = [0; 4];
        read_at(&mut count, FAN_OUT_START + 4 * u64::from(first_byte))?;
        io::Result::Ok(u64::from(u32::from_be_bytes(count)))
    };
    let mut low = id[0].checked_sub(1).map_or(Ok(0), count_up_to)?;
    let mut high = count_up_to(id[0])?;
    let mut listed = vec![0; id.len()];
    while low < high {
        let middle = low.midpoint(high);
        read_at(&mut listed, IDS_START + middle * id.len() as u64)?;
        match listed[..].cmp(id) {
            std::cmp::Ordering::Equal => return Ok(true),
            std::cmp::Ordering::Less => low = middle + 1,
            std::cmp::Ordering::Greater => high = middle,
        }
    }
    Ok(false)
}
