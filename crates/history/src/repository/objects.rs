//! Tells whether a repository will have an object once undo has restored those that it can.
//! Someone may have pruned the commit that a ref is to go back to.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::compare::{Comparison, Story};
use crate::contents::Source;
use crate::state::Content;

const PACK_INDEX_HEADER: [u8; 8] = *b"\xfftOc\0\0\0\x02";
const FAN_OUT_START: u64 = 8;
const NAMES_START: u64 = FAN_OUT_START + 256 * 4;
const MAX_STORES: usize = 16;

pub struct Objects {
    /// The repository's `objects` folder, and those of its alternates.
    stores: Vec<PathBuf>,
    /// The files that undo will put back.
    restored: HashSet<PathBuf>,
    pack_indexes: Vec<Source>,
    is_wholly_restored: bool,
    /// The length of an object's name in bytes: 20 for SHA-1, 32 for SHA-256.
    pub name_length: usize,
}

impl Objects {
    pub fn new(
        common_dir: &Path,
        stories: &[Story],
        comparison: &mut Comparison<'_>,
    ) -> io::Result<Self> {
        let own = common_dir.join("objects");
        let config = comparison.look(&common_dir.join("config"))?;
        let config =
            config.then.and_then(|state| comparison.contents.read(&state, 1 << 20).ok()?);
        let mut objects = Self {
            is_wholly_restored: !own.exists(),
            name_length: name_length(&config.unwrap_or_default()),
            stores: vec![own],
            restored: HashSet::new(),
            pack_indexes: Vec::new(),
        };
        let mut indexes = Vec::new();
        for story in stories.iter().filter(|story| story.path.starts_with(&objects.stores[0])) {
            if let Some(then) = story.then.as_ref().filter(|then| !then.content.is_missing()) {
                objects.restored.insert(story.path.clone());
                indexes.push((story.path.clone(), then.content.clone()));
            }
        }
        objects.add_alternates();
        for store in &objects.stores {
            let packs = store.join("pack").read_dir().into_iter().flatten().flatten();
            indexes.extend(packs.map(|entry| (entry.path(), Content::Live(entry.path()))));
        }
        for (path, content) in indexes {
            if path.extension() == Some("idx".as_ref())
                && objects.will_exist(&path.with_extension("pack"))
                && let Ok(Some(source)) = comparison.contents.open(&content)
            {
                objects.pack_indexes.push(source);
            }
        }
        Ok(objects)
    }

    /// Whether the run removed the whole store, so that nobody can have pruned it.
    pub fn is_wholly_restored(&self) -> bool {
        self.is_wholly_restored
    }

    pub fn contains(&self, name: &[u8]) -> bool {
        let digits = hex::encode(name);
        let Some((folder, file)) = digits.split_at_checked(2) else { return false };
        self.is_wholly_restored
            || self.pack_indexes.iter().any(|index| pack_contains(index, name).unwrap_or(false))
            || self.stores.iter().any(|store| self.will_exist(&store.join(folder).join(file)))
    }

    /// Also true for zeros and for whatever is no object's name, such as a symbolic ref.
    pub fn contains_hex(&self, digits: &[u8]) -> bool {
        match hex::decode(digits) {
            Ok(name) if name.iter().any(|byte| *byte != 0) => self.contains(&name),
            _ => true,
        }
    }

    fn will_exist(&self, path: &Path) -> bool {
        self.restored.contains(path) || path.exists()
    }

    fn add_alternates(&mut self) {
        let mut next = 0;
        while let Some(store) = self.stores.get(next).cloned().filter(|_| next < MAX_STORES) {
            let list = store.join("info/alternates");
            let text =
                if list.is_file() { std::fs::read(list).unwrap_or_default() } else { Vec::new() };
            let lines = text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
            self.stores.extend(
                lines.filter_map(|line| store.join(OsStr::from_bytes(line)).canonicalize().ok()),
            );
            next += 1;
        }
    }
}

/// The length of object names in a repository with this `config` file.
pub fn name_length(config: &[u8]) -> usize {
    let text = String::from_utf8_lossy(config).to_lowercase();
    let names_sha256 =
        |line: &str| line.trim().starts_with("objectformat") && line.contains("sha256");
    if text.lines().any(names_sha256) { 32 } else { 20 }
}

/// Searches a pack index of version 2, as gitformat-pack(5) describes it.
fn pack_contains(index: &Source, name: &[u8]) -> io::Result<bool> {
    let mut header = [0; 8];
    index.read_at(&mut header, 0)?;
    if header != PACK_INDEX_HEADER {
        return Ok(false);
    }
    let count_up_to = |first_byte: u8| {
        let mut count = [0; 4];
        index.read_at(&mut count, FAN_OUT_START + 4 * u64::from(first_byte))?;
        io::Result::Ok(u64::from(u32::from_be_bytes(count)))
    };
    let mut low = name[0].checked_sub(1).map_or(Ok(0), count_up_to)?;
    let mut high = count_up_to(name[0])?;
    let mut listed = vec![0; name.len()];
    while low < high {
        let middle = low.midpoint(high);
        index.read_at(&mut listed, NAMES_START + middle * name.len() as u64)?;
        match listed[..].cmp(name) {
            std::cmp::Ordering::Equal => return Ok(true),
            std::cmp::Ordering::Less => low = middle + 1,
            std::cmp::Ordering::Greater => high = middle,
        }
    }
    Ok(false)
}
