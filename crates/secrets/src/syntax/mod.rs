//! Splits a file into settings, and says where in its text each value lies.

mod document;
mod json;
mod lines;
pub mod loose;
mod toml;
mod yaml;

use std::path::Path;

use reins_model::table;

use self::document::Parsed;
pub use self::document::{Document, Field, Quote, SEPARATOR, lines, trim};
use crate::names::has_ending;
use crate::{Error, MAX_FILE_BYTES};

const SYNTAXES: &str = include_str!("../../data/syntaxes.txt");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Dotenv,
    Ini,
    Json,
    Netrc,
    Pgpass,
    Shell,
    /// The whole file is one value.
    Token,
    Toml,
    Yaml,
    /// Nothing in it is harmless.
    None,
}

impl Syntax {
    pub fn by_name(path: &Path) -> Option<Self> {
        let row = table::rows(SYNTAXES).find(|row| has_ending(path, row.cell(1)))?;
        Some(match row.class() {
            "dotenv" => Self::Dotenv,
            "ini" => Self::Ini,
            "json" => Self::Json,
            "netrc" => Self::Netrc,
            "pgpass" => Self::Pgpass,
            "shell" => Self::Shell,
            "token" => Self::Token,
            "toml" => Self::Toml,
            "yaml" => Self::Yaml,
            _ => Self::None,
        })
    }

    /// The first syntax in which the text is nothing but named settings.
    pub fn by_content(text: &str) -> Option<Self> {
        [Self::Json, Self::Dotenv, Self::Toml, Self::Yaml, Self::Ini].into_iter().find(|syntax| {
            let is_indented = || text.contains("\n ") || text.contains("\n-");
            if *syntax == Self::Dotenv && is_indented() && !text.contains('=') {
                return false;
            }
            syntax.settings(text).is_ok_and(|Document { fields, .. }| {
                !fields.is_empty() && fields.iter().all(|field| !field.name.is_empty())
            })
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Dotenv => "dotenv",
            Self::Json => "JSON",
            Self::Toml => "TOML",
            Self::Yaml => "YAML",
            _ => "for such a file",
        }
    }

    fn settings(self, text: &str) -> Parsed<Document> {
        let (mut fields, markers): (_, &[char]) = match self {
            Self::Json => return json::parse(text),
            Self::Dotenv => (lines::dotenv(text)?, &['#']),
            Self::Ini => (lines::ini(text), &['#', ';']),
            Self::Netrc => (lines::netrc(text)?, &['#']),
            Self::Pgpass => (lines::pgpass(text)?, &['#']),
            Self::Shell => (loose::fields(text, 0..text.len()), &[]),
            Self::Token => {
                (vec![Field::new("", "token", trim(text, 0..text.len()), Quote::Bare)], &[])
            }
            Self::Toml => (toml::parse(text)?, &['#']),
            Self::Yaml => (yaml::parse(text)?, &['#']),
            Self::None => return Err(0),
        };
        fields.sort_by_key(|field| field.value.start);
        let mut document = Document { fields, comments: Vec::new() };
        document.find_comments(text, markers);
        Ok(document)
    }

    /// Finds the settings, and those that have been commented out.
    pub fn parse(self, text: &str) -> Result<Document, Error> {
        let mut document = self.settings(text).map_err(|at| match self {
            Self::None => Error::UnknownSyntax,
            _ => {
                let line = text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1;
                Error::Syntax { syntax: self.name(), line }
            }
        })?;
        for comment in &document.comments {
            document.fields.extend(loose::in_comment(text, comment.clone()));
        }
        document.fields.sort_by_key(|field| field.value.start);
        document.name_values(text);
        Ok(document)
    }
}

/// Whether its name says in which syntax a file holds settings.
pub fn has_known_syntax(path: &Path) -> bool {
    Syntax::by_name(path).is_some_and(|syntax| syntax != Syntax::None)
}

/// Whether it is a file of certificates or keys in PEM's form.
pub fn is_pem(path: &Path, content: &[u8]) -> bool {
    Syntax::by_name(path) == Some(Syntax::None)
        && memchr::memmem::find(content, b"-----BEGIN ").is_some()
}

/// The content as text with the same offsets, so that a stray byte or a byte order mark stays put.
pub fn as_text(content: &[u8]) -> Result<String, Error> {
    if content.len() > MAX_FILE_BYTES {
        return Err(Error::TooLarge);
    }
    if content.contains(&0) {
        return Err(Error::NotText);
    }
    Ok(with_same_offsets(content))
}

/// The same for content of any size.
pub fn with_same_offsets(content: &[u8]) -> String {
    let mut text = String::with_capacity(content.len());
    for chunk in content.utf8_chunks() {
        text += chunk.valid();
        text += &"?".repeat(chunk.invalid().len());
    }
    if text.starts_with('\u{feff}') {
        text.replace_range(..3, "  \n");
    }
    text
}
