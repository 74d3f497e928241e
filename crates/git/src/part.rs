//! What the names in a git directory mean, as gitrepository-layout(5) describes them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The parts of a git directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// Commits, trees and blobs, loose or packed.
    Objects,
    /// `HEAD`, branches and tags.
    Refs,
    /// The refs' logs.
    Logs,
    /// What is staged.
    Index,
    /// The state of a merge, rebase, cherry-pick or bisection that is under way.
    Operation,
    /// Rewritten by everyday commands, and of no lasting worth.
    Scratch,
    /// Commits may depend on it, so it must never be removed.
    AddOnly,
    /// Settings, hooks and whatever else: files that stand alone.
    Other,
}

/// By the first name inside the git directory. One that ends in `*` is a prefix.
const PARTS: [(Part, &[&str]); 7] = [
    (Part::Objects, &["objects"]),
    (Part::Refs, &["HEAD", "refs", "packed-refs", "reftable"]),
    (Part::Logs, &["logs"]),
    (Part::Index, &["index"]),
    (
        Part::Operation,
        &[
            "MERGE_*",
            "CHERRY_PICK_HEAD",
            "REVERT_HEAD",
            "REBASE_HEAD",
            "BISECT_*",
            "rebase-*",
            "sequencer",
        ],
    ),
    (
        Part::Scratch,
        &[
            "AUTO_MERGE",
            "COMMIT_EDITMSG",
            "FETCH_HEAD",
            "ORIG_HEAD",
            "SQUASH_MSG",
            "TAG_EDITMSG",
            "gc.*",
        ],
    ),
    (Part::AddOnly, &["shallow", "sharedindex.*", "lfs", "annex"]),
];

impl Part {
    /// `inner` is relative to the git directory.
    pub fn of(inner: &Path) -> Self {
        if inner == Path::new("info/refs") {
            return Self::Scratch;
        }
        let first = inner.iter().next().unwrap_or_default().as_bytes();
        let matches = |pattern: &&str| match pattern.strip_suffix('*') {
            Some(prefix) => first.starts_with(prefix.as_bytes()),
            None => first == pattern.as_bytes(),
        };
        let listed = PARTS.iter().find(|(_, patterns)| patterns.iter().any(matches));
        listed.map_or(Self::Other, |(part, _)| *part)
    }
}
