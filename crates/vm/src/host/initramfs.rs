//! The guest's first filesystem: this very program, its libraries, and a few modules.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use reins_sys::{LogError, Sha256};

use super::home::Home;
use super::kernel::Kernel;
use super::parts::{output_of, system_program};
use crate::attempt::Attempt;
use crate::guest::{INIT, LIBRARIES, MODULES};

const THIS_PROGRAM: &str = "/proc/self/exe";
const EXTENSION: &str = "cpio";
/// The program that unpacks a module, by the ending of its name.
const DECOMPRESSORS: [(&str, &str); 3] = [("xz", "xz"), ("zst", "zstd"), ("gz", "gzip")];

impl Home {
    /// Whether a guest can start without first building an initramfs.
    pub fn is_prepared_for(&self, kernel: &Kernel) -> bool {
        file_name(kernel).is_ok_and(|name| self.0.join("boot").join(name).is_file())
    }

    /// Opens the initramfs, which is built anew whenever reins or the kernel has changed.
    pub(super) fn initramfs(&self, kernel: &Kernel) -> io::Result<File> {
        let folder = self.create_folder("boot")?;
        let path = folder.join(file_name(kernel)?);
        if let Ok(file) = File::open(&path) {
            return Ok(file);
        }
        for old in folder.read_dir()?.flatten().map(|entry| entry.path()) {
            if old.extension().is_some_and(|extension| extension == EXTENSION) {
                fs::remove_file(old).log_error("remove an old initramfs");
            }
        }
        let draft = tempfile::NamedTempFile::new_in(&folder)?;
        build(kernel, draft.as_file()).attempt("build the initramfs")?;
        let file = draft.reopen()?;
        draft.persist(path)?;
        Ok(file)
    }
}

/// A name that changes whenever one of the inputs does.
fn file_name(kernel: &Kernel) -> io::Result<String> {
    let mut inputs = reins_sys::process::loaded_libraries();
    inputs.extend([THIS_PROGRAM.into(), kernel.image.clone()]);
    let mut identity = String::new();
    for input in inputs {
        let found = input.metadata().attempt(format_args!("find {}", input.display()))?;
        identity += &format!("{} {} {:?}\n", found.ino(), found.len(), found.modified()?);
    }
    Ok(format!("{}.{EXTENSION}", hex::encode(&Sha256::of(identity.as_bytes())[..8])))
}

fn build(kernel: &Kernel, file: &File) -> io::Result<()> {
    let mut archive = Archive { out: BufWriter::new(file), folders: BTreeSet::new() };
    // It is set-user-id, since it is the guest's `sudo` too.
    archive.add_file(INIT.as_ref(), 0o4755, &fs::read(THIS_PROGRAM)?)?;
    for library in reins_sys::process::loaded_libraries() {
        let name = library.file_name().unwrap_or_default();
        // The kernel looks for the loader at its own path. It finds the rest by LD_LIBRARY_PATH.
        let is_loader = name.as_bytes().starts_with(b"ld-");
        let place = if is_loader { library.clone() } else { Path::new(LIBRARIES).join(name) };
        archive.add_file(&place, 0o755, &fs::read(&library)?)?;
    }
    for (index, module) in kernel.boot_modules.iter().enumerate() {
        let name = module.file_prefix().unwrap_or_default().display();
        let place = Path::new(MODULES).join(format!("{index:03}-{name}"));
        archive.add_file(&place, 0o644, &read_module(module)?)?;
    }
    cpio::newc::trailer(archive.out)?.flush()?;
    file.sync_data()
}

/// Not every kernel can unpack its own modules.
fn read_module(path: &Path) -> io::Result<Vec<u8>> {
    let ending = path.extension().unwrap_or_default();
    let Some((_, name)) = DECOMPRESSORS.iter().find(|(known, _)| ending == *known) else {
        return fs::read(path).attempt(format_args!("read {}", path.display()));
    };
    let program = system_program(name).ok_or_else(|| {
        io::Error::other(format!("the kernel's modules are compressed; install {name}"))
    })?;
    output_of(Command::new(program).arg("-dc").arg(path))
}

/// The "newc" form of cpio, in which everything belongs to root.
struct Archive<W> {
    out: W,
    folders: BTreeSet<PathBuf>,
}

impl<W: Write> Archive<W> {
    fn add_file(&mut self, path: &Path, permissions: u32, content: &[u8]) -> io::Result<()> {
        let path = path.strip_prefix("/").unwrap_or(path);
        let folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        for folder in Vec::from_iter(folders).into_iter().rev() {
            if self.folders.insert(folder.to_owned()) {
                self.add(folder, libc::S_IFDIR | 0o755, &[])?;
            }
        }
        self.add(path, libc::S_IFREG | permissions, content)
    }

    fn add(&mut self, path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
        let size = u32::try_from(content.len()).map_err(io::Error::other)?;
        let header = cpio::NewcBuilder::new(&path.to_string_lossy()).mode(mode);
        let mut entry = header.write(&mut self.out, size);
        entry.write_all(content)?;
        entry.finish().map(drop)
    }
}
