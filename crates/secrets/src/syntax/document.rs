//! A file's settings, and where in its text each value lies.

use std::ops::Range;

/// Joins the names of a key. A dot would not do, since names hold dots.
pub const SEPARATOR: &str = " > ";
const MAX_DEPTH: usize = 64;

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
    pub fn new(section: &str, name: &str, value: Range<usize>, quote: Quote) -> Self {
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

pub fn join(section: &str, name: &str) -> String {
    if section.is_empty() { name.to_owned() } else { format!("{section}{SEPARATOR}{name}") }
}

/// A place in a tree of objects and lists.
#[derive(Clone, Default)]
pub struct Place {
    pub key: String,
    pub name: String,
    /// Like the key, with the index of each item.
    pub path: String,
    pub scope: String,
    pub depth: usize,
}

impl Place {
    pub fn member(&self, name: &str) -> Self {
        Self {
            key: join(&self.key, name),
            name: name.to_owned(),
            path: join(&self.path, name),
            scope: self.path.clone(),
            depth: self.depth + 1,
        }
    }

    pub fn item(&self, index: usize) -> Self {
        Self { path: join(&self.path, &index.to_string()), depth: self.depth + 1, ..self.clone() }
    }

    /// Bounds the stack, and the memory that keys take.
    pub fn is_too_deep(&self) -> bool {
        self.depth > MAX_DEPTH || self.path.len() > 2048
    }

    pub fn field(&self, value: Range<usize>, quote: Quote) -> Field {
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

    pub fn find_comments(&mut self, text: &str, markers: &[char]) {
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
    pub fn name_values(&mut self, text: &str) {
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
pub type Parsed<T> = Result<T, usize>;

/// Each line, without its line end.
pub fn lines(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.split(['\n', '\r']).map(move |line| {
        let range = start..start + line.len();
        start = range.end + 1;
        range
    })
}

pub fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(['\n', '\r']).map_or(text.len(), |length| at + length)
}

pub fn trim(text: &str, range: Range<usize>) -> Range<usize> {
    let start = range.end - text[range.clone()].trim_start().len();
    start..start + text[range].trim().len()
}

/// Where the quote that opens at `open` closes, before `end`.
pub fn closing_quote(text: &str, open: usize, end: usize) -> Option<usize> {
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
pub fn unquote(text: &str, range: Range<usize>) -> (Range<usize>, Quote) {
    let quote = text[range.clone()].bytes().next().and_then(Quote::of);
    match quote {
        Some(quote) if closing_quote(text, range.start, range.end) == Some(range.end - 1) => {
            (range.start + 1..range.end - 1, quote)
        }
        _ => (range, Quote::Bare),
    }
}
