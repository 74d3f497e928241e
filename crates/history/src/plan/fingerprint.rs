//! Binds a preview to the undo or apply that follows it.

use reins_sys::Sha256;

use super::difference::Difference;
use super::git::RefMove;
use crate::journal::{Content, State};

/// A hash that changes if a plan would change other files, or other versions of them.
pub fn fingerprint(differences: &[Difference], refs: &[RefMove]) -> String {
    let mut hasher = Sha256::default();
    for difference in differences.iter().filter(|difference| counts(difference)) {
        let Difference { path, outcome, obstacle, then, now, .. } = difference;
        let versions = [then, now].map(|side| side.as_ref().map(version));
        hasher.update(format!("{path:?} {outcome:?} {obstacle:?} {versions:?}\n").as_bytes());
    }
    for RefMove { git_dir, name, old, new, .. } in refs {
        hasher.update(format!("{git_dir:?} {name:?} {old:?} {new:?}\n").as_bytes());
    }
    hex::encode(&hasher.finish()[..16])
}

/// An editor's `git status` rewrites git's files all the time, so most of those count by their refs.
fn counts(difference: &Difference) -> bool {
    let path = &difference.path;
    let is_setting =
        path.ends_with("config") || path.parent().is_some_and(|folder| folder.ends_with("hooks"));
    !difference.is_gits_own() || difference.obstacle.is_some() || is_setting
}

fn version(state: &State) -> String {
    match &state.content {
        Content::Live(path) => {
            format!("{:o} {path:?} {:?} {:?}", state.mode, state.size, state.modified)
        }
        Content::Target(target) => format!("{target:?}"),
        content => format!("{:o} {:?}", state.mode, content.digest()),
    }
}
