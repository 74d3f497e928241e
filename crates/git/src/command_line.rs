//! The options that come before git's subcommand.

use std::path::{Path, PathBuf};

/// What a git command does, and where.
pub struct CommandLine {
    /// Such as `push`.
    pub subcommand: Option<String>,
    /// Where `-C` and `--git-dir` lead.
    pub folder: PathBuf,
}

impl CommandLine {
    /// `arguments` are those after `git`.
    pub fn parse(cwd: &Path, arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut folder = cwd.to_owned();
        let mut words = arguments.into_iter();
        while let Some(word) = words.next() {
            match word.as_ref() {
                "-C" | "--git-dir" => {
                    folder.extend(words.next().map(|next| next.as_ref().to_owned()))
                }
                "-c" | "--work-tree" | "--namespace" | "--config-env" => drop(words.next()),
                option if option.starts_with('-') => {
                    folder.extend(option.strip_prefix("--git-dir="))
                }
                subcommand => return Self { subcommand: Some(subcommand.to_owned()), folder },
            }
        }
        Self { subcommand: None, folder }
    }
}
