//! Follows a file from inode to inode. An undo gives most files that it restores a new one, but the
//! hard links that any run's journal knows of are to the old one.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::journal::{Entry, Identity};

/// In the folder of a history. Each line is an old identity and the one that took its place.
const FILE: &str = "inodes.jsonl";

pub fn note_new_inodes(folder: &Path, pairs: &[(Identity, Identity)]) -> io::Result<()> {
    let mut lines = Vec::new();
    for pair in pairs {
        serde_json::to_writer(&mut lines, pair)?;
        lines.push(b'\n');
    }
    File::options().append(true).create(true).mode(0o600).open(folder.join(FILE))?.write_all(&lines)
}

/// Gives each file with several names in `entries` its latest inode, by the notes in `folders`.
pub fn follow_inodes(entries: &mut [(usize, Entry)], folders: impl FnOnce() -> Vec<PathBuf>) {
    let states = entries.iter_mut().flat_map(|(_, entry)| entry.states_mut());
    let shared: HashSet<_> =
        states.filter(|state| state.is_shared()).map(|s| s.identity()).collect();
    if shared.is_empty() {
        return;
    }
    let mut pairs: Vec<(Identity, Identity)> = Vec::new();
    for folder in folders() {
        let text = std::fs::read_to_string(folder.join(FILE)).unwrap_or_default();
        pairs.extend(text.lines().flat_map(serde_json::from_str::<(Identity, Identity)>));
    }
    pairs.sort_by_key(|(_, (_, born))| *born);
    let mut first_of = HashMap::new();
    let mut latest_of = HashMap::new();
    for (old, new) in pairs {
        let first = first_of.get(&old).copied().unwrap_or(old);
        first_of.insert(new, first);
        latest_of.insert(first, new);
    }
    let first = |identity| first_of.get(&identity).copied().unwrap_or(identity);
    let shared: HashSet<_> = shared.into_iter().map(first).collect();
    latest_of.retain(|first, _| shared.contains(first));
    for state in entries.iter_mut().flat_map(|(_, entry)| entry.states_mut()) {
        if let Some(latest) = latest_of.get(&first(state.identity())) {
            (state.id, state.born) = *latest;
        }
    }
}
