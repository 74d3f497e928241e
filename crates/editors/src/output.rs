//! What a `/reins-` command has to show.

use serde::Deserialize;

/// How an editor takes a diff.
#[derive(Clone, Copy, PartialEq)]
pub enum DiffForm {
    /// Each file's whole text, before and after.
    Texts,
    Patch,
}

/// A line of `reins diff --texts`.
#[derive(Deserialize)]
pub struct FileTexts {
    pub path: String,
    /// The path, from the workspace.
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Default)]
pub struct Output {
    pub markdown: String,
    pub files: Vec<FileTexts>,
}
