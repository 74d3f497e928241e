//! The options that come before git's subcommand.

use std::path::{Path, PathBuf};

use crate::config::Setting;

/// What a git command does, and where.
pub struct CommandLine {
    /// Such as `push`.
    pub subcommand: Option<String>,
    /// Where `-C` and `--git-dir` lead.
    pub folder: PathBuf,
    /// What `-c` sets.
    pub settings: Vec<Setting>,
}

impl CommandLine {
    /// `arguments` are those after `git`.
    pub fn parse(cwd: &Path, arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut folder = cwd.to_owned();
        let mut settings = Vec::new();
        let mut words = arguments.into_iter();
        while let Some(word) = words.next() {
            match word.as_ref() {
                "-C" | "--git-dir" => {
                    folder.extend(words.next().map(|next| next.as_ref().to_owned()))
                }
                "-c" => settings.extend(words.next().map(|next| setting(next.as_ref()))),
                "--work-tree" | "--namespace" | "--config-env" => drop(words.next()),
                option if option.starts_with('-') => {
                    folder.extend(option.strip_prefix("--git-dir="))
                }
                subcommand => {
                    return Self { subcommand: Some(subcommand.to_owned()), folder, settings };
                }
            }
        }
        Self { subcommand: None, folder, settings }
    }
}

fn setting(text: &str) -> Setting {
    match text.split_once('=') {
        Some((key, value)) => {
            Setting { key: key.to_ascii_lowercase(), value: Some(value.to_owned()) }
        }
        None => Setting { key: text.to_ascii_lowercase(), value: None },
    }
}
