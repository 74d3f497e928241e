//! The mounts that this process sees.

use std::io;
use std::path::PathBuf;

pub struct Mount {
    pub place: PathBuf,
    pub filesystem: String,
}

pub fn read() -> io::Result<Vec<Mount>> {
    let table = std::fs::read("/proc/self/mounts")?;
    let mut mounts = Vec::new();
    for line in String::from_utf8_lossy(&table).lines() {
        if let [_, place, filesystem, ..] = line.split(' ').collect::<Vec<_>>()[..] {
            let place = place.replace(r"\040", " ").into();
            mounts.push(Mount { place, filesystem: filesystem.into() });
        }
    }
    Ok(mounts)
}
