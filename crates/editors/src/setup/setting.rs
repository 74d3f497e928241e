//! What one file should hold.

use std::io;
use std::path::PathBuf;

use super::snippets::{BLOCK_END, BLOCK_START};
use super::{file, json};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The settings for one editor.
pub struct Setting {
    /// The editor's name, for a person.
    pub editor: &'static str,
    /// Where they go.
    pub file: PathBuf,
    pub(super) content: Content,
}

pub enum Content {
    Json(Vec<json::Entry>),
    /// Lines between two marks, in a shell's start-up file.
    Block(String),
    /// Where this belongs among the user's own code is for them to say.
    Code(String),
}

impl Content {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Json(entries) => entries.is_empty(),
            Self::Block(text) | Self::Code(text) => text.is_empty(),
        }
    }
}

/// What [`Setting::write`] did.
pub enum Outcome {
    /// The file had them already.
    Unchanged,
    /// There was no file.
    Created,
    /// They were added.
    Edited {
        /// A copy of the old file.
        backup: PathBuf,
        /// Each setting that had another value.
        replaced: Vec<String>,
    },
}

impl Setting {
    /// What to paste.
    pub fn text(&self) -> String {
        self.added_to("").unwrap_or_default().0
    }

    /// Whether [`Setting::write`] can add them.
    pub fn is_writable(&self) -> bool {
        !matches!(self.content, Content::Code(_))
    }

    /// Adds them to the file. After an error, that is as it was.
    pub fn write(&self) -> io::Result<Outcome> {
        let Some(old) = file::read(&self.file)? else {
            file::create(&self.file, &self.text())?;
            return Ok(Outcome::Created);
        };
        let body = old.trim_start_matches(BYTE_ORDER_MARK);
        let (new, replaced) = self.added_to(body).map_err(io::Error::other)?;
        if new == body {
            return Ok(Outcome::Unchanged);
        }
        let mark = &old[..old.len() - body.len()];
        let backup = file::replace(&self.file, &old, &format!("{mark}{new}"))?;
        Ok(Outcome::Edited { backup, replaced })
    }

    /// Returns the new text, and each setting that it replaces.
    fn added_to(&self, text: &str) -> Result<(String, Vec<String>), String> {
        match &self.content {
            Content::Json(entries) => json::edit(text, entries),
            Content::Block(block) | Content::Code(block) => {
                Ok((with_block(text, block)?, Vec::new()))
            }
        }
    }
}

/// A shell takes a carriage return as part of the command, so the block never has one.
fn with_block(text: &str, block: &str) -> Result<String, String> {
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let find = |mark| Vec::from_iter((0..lines.len()).filter(|&at| lines[at].trim() == mark));
    match (&find(BLOCK_START)[..], &find(BLOCK_END)[..]) {
        ([], []) if text.is_empty() => Ok(block.to_owned()),
        ([], []) if text.ends_with('\n') => Ok(format!("{text}\n{block}")),
        ([], []) => Ok(format!("{text}\n\n{block}")),
        (&[start], &[end]) if start < end => {
            Ok([&lines[..start], &[block], &lines[end + 1..]].concat().concat())
        }
        _ => Err(format!("its lines `{BLOCK_START}` and `{BLOCK_END}` are not one pair")),
    }
}
