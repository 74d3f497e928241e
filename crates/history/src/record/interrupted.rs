//! What a writer of the journal leaves behind when it is killed.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reins_sys::LogError;

use crate::journal::{BY_REINS, Content, Entry, State, Step};
use crate::saved::Disk;

/// A restored file has this name, in the folder that it is for, until it is complete.
pub const TEMPORARY_NAME: &str = ".reins-unfinished";
/// A file that is to move back waits under such a name while its present one is given to another.
pub const PARKED_PREFIX: &str = ".reins-parked-";

pub fn is_temporary(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name == TEMPORARY_NAME || name.as_encoded_bytes().starts_with(PARKED_PREFIX.as_bytes())
}

/// Removes the unfinished file of a step that was never carried out.
pub fn remove_temporary_of(entry: &Entry) {
    let Entry::Change { seq: BY_REINS, step, .. } = entry else { return };
    let path = step.path().with_file_name(TEMPORARY_NAME);
    if let Ok(Some((directory, name))) = Disk::for_writing().place(&path) {
        rustix::fs::unlinkat(directory, name, rustix::fs::AtFlags::empty())
            .log_error("remove an unfinished file");
    }
}

/// Takes the last steps out of `entries`, if their writer never carried them out.
pub fn unperformed_steps(entries: &mut Vec<(usize, Entry)>) -> Vec<(usize, Entry)> {
    let positions = positions_of_unperformed(entries);
    entries.extract_if(.., |(position, _)| positions.contains(position)).collect()
}

fn positions_of_unperformed(entries: &[(usize, Entry)]) -> Vec<usize> {
    let unsettled = entries
        .iter()
        .rev()
        .take_while(|(_, entry)| !matches!(entry, Entry::Settled { .. } | Entry::Cancel { .. }));
    let mut steps = unsettled.filter_map(|(position, entry)| match entry {
        Entry::Change { step, .. } => Some((*position, step)),
        _ => None,
    });
    let Some((last_position, last)) = steps.next() else { return Vec::new() };
    let metadata = |path: &Path| Some(Disk::default().find(path).ok()??.metadata);
    let is_still_there = |step: &Step| match step {
        Step::Delete { path, was } => metadata(path.path()).is_some_and(|found| {
            let now = State::new(&found, Vec::new(), Content::Untouched);
            now.is_same_file(was) && now.modified == was.modified
        }),
        _ => false,
    };
    // A replacement is two steps with one effect.
    let replaced = steps.next().filter(|(_, step)| step.path() == last.path());
    let replaced = replaced.filter(|(_, step)| is_still_there(step)).map(|(position, _)| position);
    let is_unperformed = match last {
        Step::Rename { from, inode, .. } => {
            metadata(from.path()).is_some_and(|found| found.ino() == *inode)
        }
        Step::Create { path, .. } => replaced.is_some() || metadata(path.path()).is_none(),
        Step::Delete { .. } => is_still_there(last),
        Step::Modify { .. } | Step::Observe { .. } => false,
    };
    if is_unperformed { replaced.into_iter().chain([last_position]).collect() } else { Vec::new() }
}
