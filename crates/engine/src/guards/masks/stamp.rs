//! What one `statx` tells about a regular file.

use std::fs::Metadata;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, FileType, StatxFlags, StatxTimestamp};

/// Tells a file from a later one with its inode number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity {
    device: u64,
    pub inode: u64,
    born: SystemTime,
}

impl Identity {
    pub fn of(metadata: &Metadata) -> Self {
        let born = metadata.created().unwrap_or(SystemTime::UNIX_EPOCH);
        Self { device: metadata.dev(), inode: metadata.ino(), born }
    }
}

pub struct Stamp {
    pub identity: Identity,
    pub size: u64,
    pub modified: SystemTime,
    pub changed: SystemTime,
    /// Whether the user owns it.
    pub is_users: bool,
}

impl Stamp {
    /// `None` for any other kind of file.
    pub fn of(file: BorrowedFd<'_>) -> Option<Self> {
        Self::find(file, "".as_ref(), AtFlags::EMPTY_PATH)
    }

    pub fn at(path: &Path) -> Option<Self> {
        Self::find(rustix::fs::CWD, path, AtFlags::SYMLINK_NOFOLLOW)
    }

    fn find(from: BorrowedFd<'_>, path: &Path, flags: AtFlags) -> Option<Self> {
        static USER: LazyLock<u32> = LazyLock::new(|| rustix::process::geteuid().as_raw());
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
        let stat = rustix::fs::statx(from, path, flags, wanted).ok()?;
        if FileType::from_raw_mode(stat.stx_mode.into()) != FileType::RegularFile {
            return None;
        }
        let device = rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor);
        Some(Self {
            identity: Identity { device, inode: stat.stx_ino, born: time(stat.stx_btime) },
            size: stat.stx_size,
            modified: time(stat.stx_mtime),
            changed: time(stat.stx_ctime),
            is_users: stat.stx_uid == *USER,
        })
    }
}

fn time(stamp: StatxTimestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::new(stamp.tv_sec.clamp(0, u32::MAX.into()) as u64, stamp.tv_nsec)
}
