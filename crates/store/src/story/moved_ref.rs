//! A branch or tag that moved, as every view tells of it.

use std::fmt;

use reins_history::RefMove;
use serde::Serialize;

const MAX_COMMITS: usize = 50;

/// What a prompt, an undo or a redo did to one ref.
#[derive(Clone, Debug, Serialize)]
pub struct MovedRef {
    /// Such as `main`, `tag v1` or `HEAD`.
    pub name: String,
    /// A commit's short id, or for `HEAD` a branch. `None` if the ref is new.
    pub old: Option<String>,
    /// The same, or `None` if it was removed.
    pub new: Option<String>,
    /// The latest of the commits that it gained, oldest first, each as `ID SUBJECT`.
    pub gained: Vec<String>,
    /// If it gained none, the same for those that it lost.
    pub lost: Vec<String>,
    /// How many it gained or lost, listed or not.
    pub commit_count: usize,
    /// All that in one phrase.
    pub summary: String,
}

impl From<&RefMove> for MovedRef {
    fn from(moved: &RefMove) -> Self {
        let latest = moved.commits.iter().take(MAX_COMMITS).rev();
        let commits = latest.map(|commit| format!("{:.7} {}", commit.id, commit.subject)).collect();
        let has_gained = moved.commits.iter().any(|commit| Some(&commit.id) == moved.new.as_ref());
        let (gained, lost) = if has_gained { (commits, Vec::new()) } else { (Vec::new(), commits) };
        let mut told = Self {
            name: short(&moved.name),
            old: moved.old.as_deref().map(short),
            new: moved.new.as_deref().map(short),
            gained,
            lost,
            commit_count: moved.commits.len(),
            summary: String::new(),
        };
        told.summary = told.to_string();
        told
    }
}

impl fmt::Display for MovedRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => write!(out, "{name} moves from {old} to {new}")?,
            (None, Some(new)) => write!(out, "{name} is made at {new}")?,
            (_, None) => write!(out, "{name} is removed")?,
        }
        let verb = if self.gained.is_empty() { "losing" } else { "gaining" };
        match (self.gained.last().or(self.lost.last()), self.commit_count) {
            (None, _) => Ok(()),
            (Some(commit), 1) => write!(out, ", {verb} {commit}"),
            (Some(commit), count) => write!(out, ", {verb} {commit} and {} more", count - 1),
        }
    }
}

/// A ref's name or a commit's id, as git shortens it.
fn short(name: &str) -> String {
    if let Some(tag) = name.strip_prefix("refs/tags/") {
        return format!("tag {tag}");
    }
    let is_id = name.len() >= 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let branch = name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/"));
    if is_id { name[..7].to_owned() } else { branch.unwrap_or(name).to_owned() }
}
