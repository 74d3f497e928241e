//! Finds the shared libraries that a host's program loads. Unlike `ldd`, this runs none of it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::abi::DT_NEEDED;
use elf::endian::AnyEndian;

/// The loader's own search path, on the distributions that have each.
const FOLDERS: [&str; 6] =
    ["/lib/x86_64-linux-gnu", "/lib/aarch64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib"];
/// What the native parts of an agent need, though its interpreter may not. Apart from graphics, these
/// are the libraries that a `manylinux` wheel may expect of the system.
const USUAL: [&str; 12] = [
    "libatomic.so.1",
    "libdl.so.2",
    "libexpat.so.1",
    "libgcc_s.so.1",
    "libm.so.6",
    "libnsl.so.1",
    "libpthread.so.0",
    "libresolv.so.2",
    "librt.so.1",
    "libstdc++.so.6",
    "libutil.so.1",
    "libz.so.1",
];

/// The loader and libraries of a program or a library. None for a script or a static program.
pub fn needed_by(file: &Path) -> BTreeSet<PathBuf> {
    let Some(Links { loader, mut libraries }) = links_of(file) else { return BTreeSet::new() };
    libraries.extend(USUAL.map(String::from));
    // conda and pyenv keep a program's own libraries beside its `bin`.
    let own_folder = file.ancestors().nth(2).map(|prefix| prefix.join("lib"));
    let folders = Vec::from_iter(FOLDERS.map(PathBuf::from).into_iter().chain(own_folder));
    let mut needed = BTreeSet::from_iter(loader);
    while let Some(name) = libraries.pop() {
        let mut candidates = folders.iter().map(|folder| folder.join(&name));
        if let Some(library) = candidates.find(|library| library.is_file())
            && needed.insert(library.clone())
        {
            libraries.extend(links_of(&library).into_iter().flat_map(|links| links.libraries));
        }
    }
    needed
}

struct Links {
    loader: Option<PathBuf>,
    libraries: Vec<String>,
}

fn links_of(file: &Path) -> Option<Links> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(file).ok()?).ok()?;
    let entries = elf.dynamic().ok()??.into_iter().filter(|entry| entry.d_tag == DT_NEEDED);
    let offsets = Vec::from_iter(entries.map(|entry| entry.d_val() as usize));
    let (_, strings) = elf.dynamic_symbol_table().ok()??;
    let names = offsets.into_iter().filter_map(|offset| strings.get(offset).ok());
    let libraries = Vec::from_iter(names.filter(|name| !name.contains('/')).map(String::from));
    let section = elf.section_header_by_name(".interp").ok()?.copied();
    let loader = section.and_then(|section| {
        let text = std::ffi::CStr::from_bytes_until_nul(elf.section_data(&section).ok()?.0).ok()?;
        Some(PathBuf::from(text.to_str().ok()?))
    });
    (!libraries.is_empty()).then_some(Links { loader, libraries })
}
