//! Copies a build's context, entry by entry, and judges its Dockerfile before that is sent.
//!
//! The engine gets a new archive, so it cannot read other names from it than were seen here.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use reins_model::Grant;
use tar::{Archive, Builder, Entry, EntryType, Header};

use super::dockerfile;
use super::mounts::normalised;
use crate::authorizer::Need;
use crate::failure::{Failure, Result};

const GZIP_START: u8 = 0x1f;
/// The engine tries these if the request names none.
const USUAL_NAMES: [&str; 3] = ["Dockerfile", "dockerfile", "Containerfile"];
/// A long name or a list of attributes is held in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// `dockerfile` is the request's parameter. `permit` is called if that needs the network.
pub fn copy(
    mut from: impl BufRead,
    to: impl Write,
    dockerfile: &str,
    permit: &dyn Fn(Need) -> Result<()>,
) -> Result<()> {
    let mut copier = Copier {
        builder: Builder::new(to),
        dockerfiles: dockerfile_paths(dockerfile),
        symlinks: HashSet::new(),
        hasher: RandomState::new(),
        permit,
    };
    match from.fill_buf()? {
        [] => return Ok(()),
        [GZIP_START, ..] => copier.copy_all(MultiGzDecoder::new(&mut from))?,
        _ => copier.copy_all(&mut from)?,
    }
    io::copy(&mut from, &mut io::sink())?;
    Ok(copier.builder.finish()?)
}

/// Whether the parameter names a plain file of the context. Podman also takes a path of the host
/// and a URL, and passes a file that ends in `.in` through the C preprocessor.
pub fn is_in_context(dockerfile: &str) -> bool {
    !dockerfile.starts_with('/')
        && !dockerfile.contains([':', '"'])
        && !dockerfile.ends_with(".in")
        && dockerfile.split('/').all(|name| name != "..")
}

fn dockerfile_paths(parameter: &str) -> Vec<PathBuf> {
    let mut names = vec![parameter];
    if matches!(parameter, "" | "Dockerfile") {
        names.extend(USUAL_NAMES);
    }
    names.iter().map(|name| inside(name.as_ref())).collect()
}

fn inside(path: &Path) -> PathBuf {
    normalised(&Path::new("/").join(path))
}

struct Copier<'a, W: Write> {
    builder: Builder<W>,
    dockerfiles: Vec<PathBuf>,
    /// The hash of each one's path.
    symlinks: HashSet<u64>,
    hasher: RandomState,
    permit: &'a dyn Fn(Need) -> Result<()>,
}

impl<W: Write> Copier<'_, W> {
    fn copy_all(&mut self, from: impl Read) -> Result<()> {
        let allowance = std::cell::Cell::new(MAX_HEADER_BYTES);
        let mut archive = Archive::new(Limited { from, allowance: &allowance });
        for entry in archive.entries()? {
            let entry = entry.map_err(|error| {
                Failure::invalid(format!(
                    "the context is no tar archive, plain or in gzip: {error}"
                ))
            })?;
            allowance.set(u64::MAX);
            self.copy_entry(entry)?;
            allowance.set(MAX_HEADER_BYTES);
        }
        Ok(())
    }

    fn copy_entry(&mut self, mut entry: Entry<'_, impl Read>) -> Result<()> {
        let path = entry.path()?.into_owned();
        let place = inside(&path);
        if place
            .ancestors()
            .skip(1)
            .any(|above| self.symlinks.contains(&self.hasher.hash_one(above)))
        {
            return Err(Failure::invalid(format!("{} is beneath a symlink", path.display())));
        }
        let Some(mut header) = plain_header(&entry) else { return Ok(()) };
        self.copy_attributes(&mut entry)?;
        if matches!(header.entry_type(), EntryType::Symlink | EntryType::Link) {
            if self.dockerfiles.iter().any(|dockerfile| dockerfile.starts_with(&place)) {
                (self.permit)(Need::new(
                    Grant::Network,
                    "its Dockerfile is a link, and is not checked",
                ))?;
            }
            self.symlinks.insert(self.hasher.hash_one(place.as_path()));
            let target = entry.link_name()?.unwrap_or_default();
            return Ok(self.builder.append_link(&mut header, &path, target)?);
        }
        let mut start = Vec::new();
        if self.dockerfiles.contains(&place) {
            (&mut entry).take(dockerfile::MAX_BYTES as u64 + 1).read_to_end(&mut start)?;
            dockerfile::need(&start).map_or(Ok(()), self.permit)?;
        }
        let content = start.chain(entry).take(header.size()?);
        Ok(self.builder.append_data(&mut header, &path, content)?)
    }

    fn copy_attributes(&mut self, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
        let extensions = entry.pax_extensions()?.into_iter().flatten().flatten();
        let pairs = extensions.filter_map(|each| Some((each.key().ok()?, each.value_bytes())));
        self.builder
            .append_pax_extensions(pairs.filter(|(key, _)| key.starts_with("SCHILY.xattr.")))
    }
}

/// A header with no name yet. `None` for an entry that is no file, folder or link.
fn plain_header(entry: &Entry<'_, impl Read>) -> Option<Header> {
    let old = entry.header();
    let kind = match old.entry_type() {
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => EntryType::Regular,
        kind @ (EntryType::Directory | EntryType::Symlink | EntryType::Link) => kind,
        _ => return None,
    };
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(if kind == EntryType::Regular { entry.size() } else { 0 });
    header.set_mode(old.mode().unwrap_or(0o644));
    header.set_uid(old.uid().unwrap_or(0));
    header.set_gid(old.gid().unwrap_or(0));
    header.set_mtime(old.mtime().unwrap_or(0));
    Some(header)
}

/// Fails once more than the allowance has been read.
struct Limited<'a, R> {
    from: R,
    allowance: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.from.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header has over 1 MiB"))?);
        Ok(count)
    }
}
