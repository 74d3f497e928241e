//! Applies one layer, a tar stream of changes, to the folder that holds those before it.
//!
//! All that it makes belongs to the user, who can read and remove it. Devices, FIFOs, set-id bits
//! and extended attributes are left out.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tar::{Entry, EntryType};

use crate::error::{About, invalid};
use crate::root::{Root, outside};

/// A name with this prefix removes the rest of the name from the earlier layers.
const WHITEOUT: &[u8] = b".wh.";
/// This name removes all that the earlier layers put in its folder.
const OPAQUE: &str = ".wh..wh..opq";
/// Unpacking never takes the last of a disk.
const SPARE_ROOM: u64 = 256 << 20;

pub fn apply(root: &Root, stream: impl Read) -> io::Result<()> {
    let disk = rustix::fs::statvfs(root.folder())?;
    let room = disk.f_bavail.saturating_mul(disk.f_frsize).saturating_sub(SPARE_ROOM);
    let mut layer = Layer { root, own: HashSet::new(), room };
    for entry in tar::Archive::new(stream).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        layer.add(&name, &mut entry).about(format_args!("entry `{}`", name.display()))?;
    }
    Ok(())
}

struct Layer<'a> {
    root: &'a Root,
    /// The host's paths of this layer's entries and of the folders above them. A whiteout spares
    /// these, wherever it comes in the stream.
    own: HashSet<PathBuf>,
    /// How many more bytes fit on the disk.
    room: u64,
}

impl Layer<'_> {
    fn add(&mut self, name: &Path, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            return Ok(());
        }
        let (Some(folder), Some(last)) = (name.parent(), name.file_name()) else {
            // The root itself, or a name that ends in `..`.
            return self.root.resolve(name).map(drop);
        };
        let folder = self.make_folders(folder)?;
        if last == OPAQUE {
            return self.remove_earlier_in(&folder);
        }
        if let Some(hidden) = last.as_bytes().strip_prefix(WHITEOUT) {
            if matches!(hidden, b"" | b"." | b"..") {
                return Err(outside());
            }
            return self.remove_earlier(&folder.join(OsStr::from_bytes(hidden)));
        }

        let path = folder.join(last);
        let stays = kind.is_dir() && is_folder(&path);
        if !stays {
            remove(&path)?;
            self.create(&path, entry)?;
        }
        if kind.is_dir() {
            let mode = entry.header().mode()? & 0o1777 | 0o700;
            fs::set_permissions(&path, Permissions::from_mode(mode))?;
        }
        self.own.insert(path);
        Ok(())
    }

    fn create(&mut self, path: &Path, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
        let target = || entry.link_name()?.ok_or_else(|| invalid("the link has no target"));
        match entry.header().entry_type() {
            EntryType::Directory => fs::create_dir(path),
            EntryType::Symlink => symlink(target()?, path),
            EntryType::Link => {
                let target = target()?;
                let link = |inner: PathBuf| fs::hard_link(self.root.on_host(&inner), path);
                let linked = self.root.resolve_name(&target).and_then(link);
                linked.about(format_args!("its target `{}`", target.display()))
            }
            EntryType::Char | EntryType::Block | EntryType::Fifo => Ok(()),
            _ => self.write_file(path, entry),
        }
    }

    fn write_file(&mut self, path: &Path, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
        self.room = self.room.checked_sub(entry.size()).ok_or(io::ErrorKind::StorageFull)?;
        let mut file = File::create_new(path)?;
        io::copy(entry, &mut file)?;
        file.set_permissions(Permissions::from_mode(entry.header().mode()? & 0o777 | 0o400))?;
        // Python compares a source's time with the one in its compiled form.
        let age = Duration::from_secs(entry.header().mtime().unwrap_or(0));
        file.set_modified(SystemTime::UNIX_EPOCH.checked_add(age).unwrap_or(SystemTime::UNIX_EPOCH))
    }

    /// Makes each missing folder of a path in the image, and returns the last one's on the host.
    fn make_folders(&mut self, folder: &Path) -> io::Result<PathBuf> {
        let mut inner = PathBuf::from("/");
        for name in folder {
            let named = inner.join(name);
            inner = self.root.resolve(&named)?;
            let path = self.root.on_host(&inner);
            if !path.exists() {
                // A symlink that leads to nothing in the image was aimed at the host's files.
                if self.root.on_host(&named).is_symlink() {
                    return Err(outside());
                }
                fs::create_dir(&path)?;
                fs::set_permissions(&path, Permissions::from_mode(0o755))?;
            }
            self.own.insert(path);
        }
        Ok(self.root.on_host(&inner))
    }

    fn remove_earlier(&self, path: &Path) -> io::Result<()> {
        if !self.own.contains(path) {
            return remove(path);
        }
        if is_folder(path) { self.remove_earlier_in(path) } else { Ok(()) }
    }

    fn remove_earlier_in(&self, folder: &Path) -> io::Result<()> {
        fs::read_dir(folder)?.try_for_each(|entry| self.remove_earlier(&entry?.path()))
    }
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Removes whatever has this name, if anything does.
fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
