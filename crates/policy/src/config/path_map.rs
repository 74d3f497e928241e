//! Values by path, where the longest match wins and the last name may be a wildcard.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::Bound::{Excluded, Unbounded};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use reins_model::canonical::names;
use reins_model::wildcard;

/// Its keys are absolute and hold no `.`, `..` or doubled slash.
pub struct PathMap<T> {
    /// A tree of names, so that a search ends at the first name that leads to no entry.
    root: Node<T>,
    /// For questions about what lies under a folder.
    sorted: BTreeMap<OsString, T>,
}

struct Node<T> {
    value: Option<T>,
    named: foldhash::HashMap<OsString, Self>,
    wild: Vec<(OsString, T)>,
}

impl<T> Default for Node<T> {
    fn default() -> Self {
        Self { value: None, named: Default::default(), wild: Vec::new() }
    }
}

impl<T> Default for PathMap<T> {
    fn default() -> Self {
        Self { root: Node::default(), sorted: BTreeMap::new() }
    }
}

impl<T: Copy> PathMap<T> {
    fn node(&mut self, path: &Path) -> &mut Node<T> {
        names(path).fold(&mut self.root, |node, name| node.named.entry(name.into()).or_default())
    }

    pub fn insert(&mut self, path: &Path, value: T) {
        self.node(path).value = Some(value);
        self.sorted.insert(path.into(), value);
    }

    /// Like `insert`, but `*` and `?` in the last name are wildcards.
    pub fn insert_pattern(&mut self, path: &Path, value: T) {
        let is_wild = |name: &&OsStr| name.as_bytes().iter().any(|byte| b"*?".contains(byte));
        let Some((folder, name)) = path.parent().zip(path.file_name().filter(is_wild)) else {
            return self.insert(path, value);
        };
        self.node(folder).wild.push((name.into(), value));
        self.sorted.insert(path.into(), value);
    }

    pub fn get(&self, path: &Path) -> Option<T> {
        self.longest_match(path).map(|(_, value)| value)
    }

    /// The part of `path` that [`PathMap::get`] goes by.
    pub fn entry_above<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let (depth, _) = self.longest_match(path)?;
        path.ancestors().nth(names(path).count() - depth)
    }

    /// The value, and how many names of `path` lead to it.
    fn longest_match(&self, path: &Path) -> Option<(usize, T)> {
        if !path.has_root() {
            return None;
        }
        let mut node = &self.root;
        let mut found = node.value.map(|value| (0, value));
        for (index, name) in names(path).enumerate() {
            let fits =
                |(pattern, _): &&(OsString, T)| wildcard(pattern.as_bytes(), name.as_bytes());
            let wild = || node.wild.iter().find(fits).map(|(_, value)| *value);
            let next = node.named.get(name);
            found = next
                .and_then(|next| next.value)
                .or_else(wild)
                .map(|value| (index + 1, value))
                .or(found);
            let Some(next) = next else { break };
            node = next;
        }
        found
    }

    /// The entries strictly under `folder`.
    pub fn under(&self, folder: &Path) -> impl Iterator<Item = (&Path, T)> + use<'_, T> {
        let is_known = names(folder).try_fold(&self.root, |node, name| node.named.get(name));
        is_known.map(|_| folder.join("").into_os_string()).into_iter().flat_map(|start| {
            let after = self.sorted.range::<OsStr, _>((Excluded(&*start), Unbounded));
            after
                .take_while(move |(path, _)| path.as_bytes().starts_with(start.as_bytes()))
                .map(|(path, value)| (Path::new(path), *value))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_match_wins_and_a_name_beats_a_wildcard() {
        let mut map = PathMap::default();
        for (path, value) in [("/a", 1), ("/a/b*", 2), ("/a/bc", 3), ("/a/bd/e", 4), ("/a-z", 5)] {
            map.insert_pattern(Path::new(path), value);
        }
        let paths = ["/", "a", "/ab", "/a/x", "/a/b/x", "/a/bc/x", "/a/bd/x", "/a/bd/e/x"];
        assert_eq!(
            paths.map(|path| map.get(Path::new(path)).unwrap_or(0)),
            [0, 0, 0, 1, 2, 3, 2, 4]
        );
        let under: Vec<_> = map.under(Path::new("/a")).map(|(_, value)| value).collect();
        assert_eq!(under, [2, 3, 4]);
    }
}
