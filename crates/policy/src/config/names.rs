//! Files that are known by the end of their path, from names.txt. Every action looks here.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use reins_model::{canonical, table, wildcard};

use super::mark::{Class, Mark};

const NAMES: &str = include_str!("../../data/names.txt");

static VENDORED: LazyLock<Vec<&str>> = LazyLock::new(|| table::list(NAMES, "vendored"));
static READ_ENDINGS: LazyLock<Endings> = LazyLock::new(|| Endings::of(Guard::Read));
static WRITE_ENDINGS: LazyLock<Endings> = LazyLock::new(|| Endings::of(Guard::Write));

/// Which access a mark guards against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    Read,
    Write,
}

/// The endings of one guard, in the order of the file.
#[derive(Default)]
struct Endings {
    /// Most paths fail on these, so they lie together.
    prefilters: Vec<Prefilter>,
    /// The patterns of each ending, the last name first.
    rows: Vec<(Vec<&'static str>, Mark)>,
}

/// The [`edges`] that a path must have, where `mask` has bits.
struct Prefilter {
    edges: u32,
    mask: u32,
}

impl Endings {
    fn of(guard: Guard) -> Self {
        let mut endings = Self::default();
        for row in table::rows(NAMES).filter(|row| row.class() != "vendored") {
            let mark = Mark::from_row(row);
            if mark.class != Class::Ordinary && mark.guards_reading() != (guard == Guard::Read) {
                continue;
            }
            for ending in row.words(1) {
                let patterns = Vec::from_iter(ending.rsplit('/'));
                endings.prefilters.push(Prefilter::of(&patterns));
                endings.rows.push((patterns, mark));
            }
        }
        endings
    }
}

impl Prefilter {
    fn of(patterns: &[&str]) -> Self {
        let edges = edges(patterns.iter().chain(&["*"]).map(|pattern| pattern.as_bytes()));
        let mask = edges.map(|byte| if b"*?".contains(&byte) { 0 } else { u8::MAX });
        Self { edges: u32::from_ne_bytes(edges), mask: u32::from_ne_bytes(mask) }
    }

    fn accepts(&self, edges: [u8; 4]) -> bool {
        (u32::from_ne_bytes(edges) ^ self.edges) & self.mask == 0
    }
}

/// The first and last byte of each of the first two names.
fn edges<'a>(names: impl Iterator<Item = &'a [u8]>) -> [u8; 4] {
    let mut edges = [[0; 2]; 2];
    for (pair, name) in edges.iter_mut().zip(names) {
        *pair = [name.first(), name.last()].map(|byte| byte.copied().unwrap_or(0));
    }
    let [[a, b], [c, d]] = edges;
    [a, b, c, d]
}

pub fn mark_by_name(path: &Path, guard: Guard) -> Option<Mark> {
    let endings = match guard {
        Guard::Read => &*READ_ENDINGS,
        Guard::Write => &*WRITE_ENDINGS,
    };
    let names = || path.as_os_str().as_bytes().rsplit(|&byte| byte == b'/');
    let edges = edges(names());
    for (prefilter, (patterns, mark)) in endings.prefilters.iter().zip(&endings.rows) {
        if !prefilter.accepts(edges) {
            continue;
        }
        // The empty name makes an ending that is longer than the path fail.
        let mut pairs = patterns.iter().zip(names().chain([&b""[..]]));
        if pairs.all(|(pattern, name)| wildcard(pattern, name)) {
            let is_exempt = mark.class == Class::Ordinary || is_vendored(path);
            return if is_exempt { None } else { Some(*mark) };
        }
    }
    None
}

/// Whether it is in a folder of other people's code.
pub fn is_vendored(path: &Path) -> bool {
    canonical::names(path).any(|name| VENDORED.iter().any(|folder| name == *folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_prefilter_rejects_a_path_with_its_ending() {
        for endings in [&*READ_ENDINGS, &*WRITE_ENDINGS] {
            for (prefilter, (patterns, _)) in endings.prefilters.iter().zip(&endings.rows) {
                let names = Vec::from_iter(patterns.iter().map(|name| name.replace('*', "xy")));
                let edges = edges(names.iter().map(String::as_bytes).chain([&b"folder"[..]]));
                assert!(prefilter.accepts(edges), "{patterns:?}");
            }
        }
    }
}
