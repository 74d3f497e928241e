//! Splits a file into settings, and says where in its text each value lies.

mod json;
mod lines;
pub mod loose;
mod toml;
mod yaml;

use std::ops::Range;
use std::path::Path;

use crate::{Error, MAX_FILE_BYTES, table};

const SYNTAXES: &str = include_str!("../../data/syntaxes.txt");
/// Joins the names of a key. A dot would not do, since names hold dots.
pub const SEPARATOR: &str = " > ";
const MAX_DEPTH: usize = 64;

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Quote {
    #[default]
    Bare,
    Single,
    Double,
    Backtick,
    /// Several lines, as in YAML's `|` and TOML's `"""`.
    Block,
    /// Bare, where only a number may be.
    Number,
}

impl Quote {
    pub fn of(byte: u8) -> Option<Self> {
        match byte {
            b'\'' => Some(Self::Single),
            b'"' => Some(Self::Double),
            b'`' => Some(Self::Backtick),
            _ => None,
        }
    }
}

/// One setting.
#[derive(Clone, Debug, Default)]
pub struct Field {
    /// The names that lead to it. The items of a list share theirs.
    pub key: String,
    /// The last of those names.
    pub name: String,
    /// The section or object that holds it. Each item of a list has its own.
    pub scope: String,
    /// Without its quotes.
    pub value: Range<usize>,
    pub quote: Quote,
    pub is_comment: bool,
    /// Whether it may be prose or code that only looks like a setting.
    pub is_guess: bool,
}

impl Field {
    fn new(section: &str, name: &str, value: Range<usize>, quote: Quote) -> Self {
        Self {
            key: join(section, name),
            name: name.to_owned(),
            scope: section.to_owned(),
            value,
            quote,
            ..Self::default()
        }
    }

    /// The value with its quotes.
    pub fn quoted(&self) -> Range<usize> {
        match self.quote {
            Quote::Single | Quote::Double | Quote::Backtick => {
                self.value.start - 1..self.value.end + 1
            }
            Quote::Bare | Quote::Block | Quote::Number => self.value.clone(),
        }
    }
}

fn join(section: &str, name: &str) -> String {
    if section.is_empty() { name.to_owned() } else { format!("{section}{SEPARATOR}{name}") }
}

/// A place in a tree of objects and lists.
#[derive(Clone, Default)]
struct Place {
    key: String,
    name: String,
    /// Like the key, with the index of each item.
    path: String,
    scope: String,
    depth: usize,
}

impl Place {
    fn member(&self, name: &str) -> Self {
        Self {
            key: join(&self.key, name),
            name: name.to_owned(),
            path: join(&self.path, name),
            scope: self.path.clone(),
            depth: self.depth + 1,
        }
    }

    fn item(&self, index: usize) -> Self {
        Self { path: join(&self.path, &index.to_string()), depth: self.depth + 1, ..self.clone() }
    }

    /// Bounds the stack, and the memory that keys take.
    fn is_too_deep(&self) -> bool {
        self.depth > MAX_DEPTH || self.path.len() > 2048
    }

    fn field(&self, value: Range<usize>, quote: Quote) -> Field {
        Field {
            key: self.key.clone(),
            name: self.name.clone(),
            scope: self.scope.clone(),
            value,
            quote,
            ..Field::default()
        }
    }
}

/// A parsed file. Its fields are in order, and do not overlap.
#[derive(Default)]
pub struct Document {
    pub fields: Vec<Field>,
    pub comments: Vec<Range<usize>>,
}

impl Document {
    pub fn field_at(&self, at: usize) -> Option<&Field> {
        let index = self.fields.partition_point(|field| field.value.end <= at);
        self.fields.get(index).filter(|field| field.value.contains(&at))
    }

    fn find_comments(&mut self, text: &str, markers: &[char]) {
        for line in lines(text) {
            let marker = text[line.clone()].match_indices(markers).find(|(at, _)| {
                let at = line.start + at;
                let starts_word = at == line.start || text[..at].ends_with([' ', '\t', '"', '\'']);
                starts_word && self.field_at(at).is_none()
            });
            if let Some((at, _)) = marker {
                self.comments.push(line.start + at..line.end);
            }
        }
    }

    /// In `name: DB_PASSWORD` and `value: ...`, the first says what the second is.
    fn name_values(&mut self, text: &str) {
        for index in 1..self.fields.len() {
            let [before, field] = &mut self.fields[index - 1..=index] else { continue };
            let is_label = matches!(before.name.as_str(), "name" | "key");
            if is_label && field.name == "value" && before.scope == field.scope {
                field.name = text[before.value.clone()].to_owned();
                field.key = join(&field.key, &field.name);
                before.name = "name".into();
            }
        }
    }
}

/// The offset at which a file stops fitting its syntax.
type Parsed<T> = Result<T, usize>;

impl Syntax {
    pub fn by_name(path: &Path) -> Option<Self> {
        let row = table::rows(SYNTAXES).find(|row| table::has_ending(path, row[1]))?;
        Some(match row[0] {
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

/// The content as text with the same offsets, so that a stray byte or a byte order mark stays put.
pub fn as_text(content: &[u8]) -> Result<String, Error> {
    if content.len() > MAX_FILE_BYTES {
        return Err(Error::TooLarge);
    }
    if content.contains(&0) {
        return Err(Error::NotText);
    }
    let mut text = String::with_capacity(content.len());
    for chunk in content.utf8_chunks() {
        text += chunk.valid();
        text += &"?".repeat(chunk.invalid().len());
    }
    if text.starts_with('\u{feff}') {
        text.replace_range(..3, "  \n");
    }
    Ok(text)
}

/// Each line, without its line end.
pub fn lines(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.split(['\n', '\r']).map(move |line| {
        let range = start..start + line.len();
        start = range.end + 1;
        range
    })
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(['\n', '\r']).map_or(text.len(), |length| at + length)
}

pub fn trim(text: &str, range: Range<usize>) -> Range<usize> {
    let start = range.end - text[range.clone()].trim_start().len();
    start..start + text[range].trim().len()
}

/// Where the quote that opens at `open` closes, before `end`.
fn closing_quote(text: &str, open: usize, end: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = open + 1;
    while at < end {
        match bytes[at] {
            b'\\' if bytes[open] == b'"' => at += 2,
            byte if byte == bytes[open] => return Some(at),
            _ => at += 1,
        }
    }
    None
}

/// Takes the quotes off a value that is wholly within them.
fn unquote(text: &str, range: Range<usize>) -> (Range<usize>, Quote) {
    let quote = text[range.clone()].bytes().next().and_then(Quote::of);
    match quote {
        Some(quote) if closing_quote(text, range.start, range.end) == Some(range.end - 1) => {
            (range.start + 1..range.end - 1, quote)
        }
        _ => (range, Quote::Bare),
    }
}
