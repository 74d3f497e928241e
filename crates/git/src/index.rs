//! Git's index, compared and merged by its entries. The format is in gitformat-index(5).

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::hash::ObjectFormat;

/// The length of an entry's cached `stat` data, and the place of the mode in it.
const STAT_LENGTH: usize = 40;
const MODE: std::ops::Range<usize> = 24..28;
const SUBMODULE_MODE: [u8; 4] = 0o160_000_u32.to_be_bytes();
const NAME_LENGTH_MASK: u16 = 0x0fff;
const HAS_EXTENDED_FLAGS: u16 = 0x4000;
const SKIP_WORKTREE: u16 = 0x4000;

/// The entries of each path: one, or up to three in a conflict.
#[derive(Clone, Default, PartialEq)]
pub struct Index {
    entries: BTreeMap<Vec<u8>, Vec<Entry>>,
}

#[derive(Clone, PartialEq)]
struct Entry {
    mode: [u8; 4],
    object: Vec<u8>,
    /// Without the name's length.
    flags: u16,
    extended_flags: u16,
}

/// The trees that an index caches, which must exist for as long as it names them.
pub type CachedTrees = Vec<Vec<u8>>;

/// What an index remembers of a file to tell that it has not changed: the low halves of its inode
/// number, and of the seconds and nanoseconds of its change time.
pub type FileStamp = [u32; 3];

/// The stamp of each file in an index.
pub fn file_stamps(bytes: &[u8], format: ObjectFormat) -> Option<Vec<FileStamp>> {
    let mut stamps = Vec::new();
    read_entries(&mut Input(bytes), format.id_length(), |_, stat, _| {
        let field = |index: usize| u32::from_be_bytes(stat.as_chunks().0[index]);
        stamps.push([field(5), field(0), field(1)]);
    })?;
    Some(stamps)
}

/// Reads the header, and gives `visit` the path, the cached `stat` data and the rest of each entry.
fn read_entries(
    input: &mut Input<'_>,
    id_length: usize,
    mut visit: impl FnMut(&[u8], &[u8], Entry),
) -> Option<()> {
    input.take(4).filter(|signature| signature == b"DIRC")?;
    let version = input.u32().filter(|version| (2..=4).contains(version))?;
    let mut path = Vec::new();
    for _ in 0..input.u32()? {
        let remaining = input.0.len();
        let stat = input.take(STAT_LENGTH)?;
        let object = input.take(id_length)?.to_vec();
        let flags = input.u16()? & !NAME_LENGTH_MASK;
        let extended_flags = if flags & HAS_EXTENDED_FLAGS == 0 { 0 } else { input.u16()? };
        // Version 4 stores only how a path differs from the one before.
        let dropped = if version == 4 { input.varint()? } else { path.len() };
        path.truncate(path.len().checked_sub(dropped)?);
        path.extend_from_slice(input.until(0)?);
        if version < 4 {
            let length = remaining - input.0.len();
            input.take(length.next_multiple_of(8) - length)?;
        }
        visit(
            &path,
            stat,
            Entry { mode: stat[MODE].try_into().ok()?, object, flags, extended_flags },
        );
    }
    Some(())
}

impl Index {
    /// `None` if it is damaged, or has an extension that changes the meaning of its entries.
    pub fn parse(bytes: &[u8], format: ObjectFormat) -> Option<(Self, CachedTrees)> {
        let id_length = format.id_length();
        let (body, _checksum) = bytes.split_at_checked(bytes.len().checked_sub(id_length)?)?;
        let mut input = Input(body);
        let mut index = Self::default();
        read_entries(&mut input, id_length, |path, _, entry| {
            index.entries.entry(path.to_owned()).or_default().push(entry)
        })?;

        let mut cached_trees = Vec::new();
        while !input.0.is_empty() {
            let signature = input.take(4)?;
            let length = input.u32()?;
            let mut extension = Input(input.take(length as usize)?);
            if !signature[0].is_ascii_uppercase() {
                return None;
            }
            while signature == b"TREE" && !extension.0.is_empty() {
                extension.until(0)?;
                let is_invalidated = extension.until(b'\n')?.starts_with(b"-");
                if !is_invalidated {
                    cached_trees.push(extension.take(id_length)?.to_vec());
                }
            }
        }
        Some((index, cached_trees))
    }

    /// With no cached times, so git compares each file's content when it next looks.
    pub fn to_bytes(&self, format: ObjectFormat) -> Vec<u8> {
        let entries =
            self.entries.iter().flat_map(|(path, entries)| entries.iter().map(move |e| (path, e)));
        let needs_version_3 =
            entries.clone().any(|(_, entry)| entry.flags & HAS_EXTENDED_FLAGS != 0);
        let mut bytes = b"DIRC".to_vec();
        bytes.extend(if needs_version_3 { 3_u32 } else { 2 }.to_be_bytes());
        bytes.extend((entries.clone().count() as u32).to_be_bytes());
        for (path, entry) in entries {
            let start = bytes.len();
            let mut stat = [0; STAT_LENGTH];
            stat[MODE].copy_from_slice(&entry.mode);
            bytes.extend(stat);
            bytes.extend(&entry.object);
            bytes.extend(
                (entry.flags | path.len().min(NAME_LENGTH_MASK.into()) as u16).to_be_bytes(),
            );
            if entry.flags & HAS_EXTENDED_FLAGS != 0 {
                bytes.extend(entry.extended_flags.to_be_bytes());
            }
            bytes.extend(path);
            let padded = (bytes.len() - start + 1).next_multiple_of(8);
            bytes.resize(start + padded, 0);
        }
        let checksum = format.hash(&[&bytes]);
        bytes.extend(checksum);
        bytes
    }

    /// Makes the changes from `before` to `after` here too. Where both changed a path, those win.
    pub fn carry_over(&mut self, before: &Self, after: &Self) {
        for path in before.paths_that_differ(after) {
            self.set(path, after.entries.get(path));
        }
    }

    /// The files whose blobs `other` does not have under the same path, with those blobs' ids.
    pub fn files_not_in<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a Path, &'a [u8])> {
        let differing =
            self.entries.iter().filter(|(path, own)| other.entries.get(*path) != Some(own));
        let all = differing.flat_map(|(path, entries)| entries.iter().map(move |e| (path, e)));
        let files = all.filter(|(_, entry)| entry.mode != SUBMODULE_MODE);
        files.map(|(path, entry)| (Path::new(OsStr::from_bytes(path)), &entry.object[..]))
    }

    /// Takes over what `other` has at a path.
    pub fn copy_from(&mut self, other: &Self, path: &Path) {
        let path = path.as_os_str().as_bytes();
        self.set(path, other.entries.get(path));
    }

    /// A path may come twice.
    fn paths_that_differ<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Vec<u8>> {
        let paths = self.entries.keys().chain(other.entries.keys());
        paths.filter(|path| self.entries.get(*path) != other.entries.get(*path))
    }

    /// Where an entry's object has been pruned, takes the entry that `present` has.
    pub fn keep_existing(&mut self, present: &Self, exists: impl Fn(&[u8]) -> bool) {
        let is_sound = |entry: &Entry| {
            entry.mode == SUBMODULE_MODE
                || entry.extended_flags & SKIP_WORKTREE != 0
                || exists(&entry.object)
        };
        let unsound = self.entries.iter().filter(|(path, entries)| {
            present.entries.get(*path) != Some(*entries) && !entries.iter().all(is_sound)
        });
        for path in unsound.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.set(&path, present.entries.get(&path));
        }
    }

    /// A path cannot be both a file and a folder, so what clashes with it goes.
    fn set(&mut self, path: &[u8], entries: Option<&Vec<Entry>>) {
        let Some(entries) = entries else {
            self.entries.remove(path);
            return;
        };
        for slash in memchr::memchr_iter(b'/', path) {
            self.entries.remove(&path[..slash]);
        }
        let folder = [path, b"/"].concat();
        let beneath = self.entries.range(folder.clone()..).map(|(other, _)| other);
        for other in
            beneath.take_while(|other| other.starts_with(&folder)).cloned().collect::<Vec<_>>()
        {
            self.entries.remove(&other);
        }
        self.entries.insert(path.to_vec(), entries.clone());
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    /// The bytes before `end`, which is consumed too.
    fn until(&mut self, end: u8) -> Option<&'a [u8]> {
        let bytes = self.take(memchr::memchr(end, self.0)?)?;
        self.take(1)?;
        Some(bytes)
    }

    fn u16(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.take(2)?.try_into().ok()?))
    }

    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    /// Git's offset encoding: seven bits a byte, and one is added for each byte but the last.
    fn varint(&mut self) -> Option<usize> {
        let mut value: usize = 0;
        loop {
            let byte = self.take(1)?[0];
            value = value.checked_add(usize::from(byte & 0x7f))?;
            if byte & 0x80 == 0 {
                return Some(value);
            }
            value = value.checked_add(1)?.checked_mul(128)?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn git(folder: &std::path::Path, script: &str) -> String {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-ec", script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn git_reads_a_rewritten_index_as_it_wrote_it() {
        use ObjectFormat::{Sha1, Sha256};
        for (format, hash, version) in [("sha1", Sha1, 3), ("sha1", Sha1, 4), ("sha256", Sha256, 3)]
        {
            let folder = tempfile::tempdir().unwrap();
            let list = "git ls-files --stage -t; git status --porcelain; git fsck --no-dangling";
            let before = git(
                folder.path(),
                &format!(
                    "git init -q --object-format={format}; long=$(printf %0200d 0); mkdir $long
                    echo a >$long/a; echo b >$long/b; echo c >c; ln -s c link; git add .
                    git write-tree >/dev/null; echo d >later; git add -N later
                    git update-index --index-version {version}; {list}"
                ),
            );
            let path = folder.path().join(".git/index");
            let bytes = std::fs::read(&path).unwrap();
            let (index, cached_trees) = Index::parse(&bytes, hash).unwrap();
            assert_eq!(cached_trees.len(), 1, "{format} {version}");
            std::fs::write(path, index.to_bytes(hash)).unwrap();
            assert_eq!(git(folder.path(), list), before, "{format} {version}");

            for length in 0..bytes.len() {
                let cut = Index::parse(&bytes[..length], hash);
                assert!(
                    cut.is_none_or(|(cut, _)| cut == index),
                    "{format} {version} cut at {length}"
                );
            }
        }
    }
}
