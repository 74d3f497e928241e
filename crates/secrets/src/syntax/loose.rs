//! Settings in text with no one syntax: shell scripts, comments, XML and connection strings.

use std::ops::Range;

use super::document::{Field, Quote, closing_quote, trim};

/// How far a closing quote is looked for. A private key fits.
const MAX_QUOTED_LENGTH: usize = 8 << 10;
const MAX_NAME_LENGTH: usize = 128;

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.-".contains(&byte)
}

/// What stands between a name and its value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Separator {
    Equals,
    Colon,
    /// After `setenv` or fish's `set`.
    Command,
    /// After a flag, or the first word of a line.
    Space,
    Tag,
}

struct Scanner<'a> {
    text: &'a str,
    end: usize,
    line_start: usize,
    /// The quote that the text is within.
    open_quote: Option<u8>,
}

/// Every `name=value`, `name: value`, `--name value` and `<name>value` within `range`.
pub fn fields(text: &str, range: Range<usize>) -> Vec<Field> {
    let mut scanner = Scanner { text, end: range.end, line_start: range.start, open_quote: None };
    let bytes = &text.as_bytes()[..range.end];
    let mut fields = Vec::new();
    let mut at = range.start;
    while let Some(&byte) = bytes.get(at) {
        if !is_name_byte(byte) {
            scanner.pass(byte, at);
            at += 1;
            continue;
        }
        let name = at..at + bytes[at..].iter().take_while(|&&byte| is_name_byte(byte)).count();
        at = name.end;
        if name.len() <= MAX_NAME_LENGTH
            && let Some(field) = scanner.field(name)
        {
            at = field.quoted().end;
            fields.push(field);
        }
    }
    fields
}

/// The settings in a comment. One that fills it was commented out, and its value may hold spaces.
pub fn in_comment(text: &str, comment: Range<usize>) -> Vec<Field> {
    let mut found = fields(text, comment.clone());
    if let Some(first) = found.first_mut() {
        let before = text[comment.start..first.value.start].trim_start_matches(['#', ';', ' ']);
        let is_assignment = before.strip_prefix("export ").unwrap_or(before).trim_end();
        let is_assignment = is_assignment.strip_suffix('=').map(str::trim_end) == Some(&first.name);
        if is_assignment && first.quote == Quote::Bare && !text[comment.clone()].contains('\n') {
            let rest = &text[first.value.start..comment.end];
            let end = first.value.start + rest.find(" #").unwrap_or(rest.len());
            first.value = trim(text, first.value.start..end);
            found.retain(|field| field.value.start >= end || field.value.end == end);
            found.dedup_by_key(|field| field.value.end);
        }
    }
    for field in &mut found {
        field.is_comment = true;
    }
    found
}

impl Scanner<'_> {
    fn pass(&mut self, byte: u8, at: usize) {
        match byte {
            b'\n' | b'\r' => {
                self.line_start = at + 1;
                self.open_quote = None;
            }
            _ if self.open_quote == Some(byte) => self.open_quote = None,
            b'"' | b'\'' if self.open_quote.is_none() => self.open_quote = Some(byte),
            _ => {}
        }
    }

    fn field(&mut self, name: Range<usize>) -> Option<Field> {
        let before = &self.text[self.line_start.min(name.start)..name.start];
        let is_first = before.len() < MAX_NAME_LENGTH
            && before.chars().all(|next| " \t#;/-\"'".contains(next));
        let mut after = &self.text[name.end..self.end];
        let is_name_quoted = self.open_quote.is_some() && after.bytes().next() == self.open_quote;
        if is_name_quoted {
            after = &after[1..];
        }
        let name = &self.text[name];
        let (separator, rest) = separator(before, name, after, is_first)?;
        let start = self.end - rest.len();
        let open_quote = if is_name_quoted { None } else { self.open_quote };
        let (value, quote) = self.value(start, separator, open_quote)?;
        self.open_quote = open_quote;

        let mut field = Field::new("", name.trim_start_matches('-'), value, quote);
        let tail = self.text[field.quoted().end..self.end].trim_start_matches([' ', '\t', ',']);
        let fills_line = is_first && (tail.is_empty() || tail.starts_with(['\n', '\r']));
        field.is_guess = matches!(separator, Separator::Colon | Separator::Space) && !fills_line;
        // A word that merely follows another may itself be the name of a setting.
        let is_wanted = separator != Separator::Space || crate::is_secret_name(name);
        is_wanted.then_some(field)
    }

    fn value(
        &self,
        start: usize,
        separator: Separator,
        open_quote: Option<u8>,
    ) -> Option<(Range<usize>, Quote)> {
        let bytes = &self.text.as_bytes()[..self.end];
        let first = *bytes.get(start)?;
        if separator == Separator::Tag {
            let value = trim(self.text, start..start + self.text[start..self.end].find('<')?);
            return (!value.is_empty()).then_some((value, Quote::Bare));
        }
        let is_end = |byte: u8| byte.is_ascii_whitespace() || b";&|<>)".contains(&byte);
        let limit = self.end.min(start + MAX_QUOTED_LENGTH);
        // What seems an open quote may have been an apostrophe.
        let opens =
            Some(first) != open_quote || bytes.get(start + 1).is_some_and(|&next| !is_end(next));
        if let Some(quote @ (Quote::Single | Quote::Double)) = Quote::of(first)
            && opens
            && let Some(close) = closing_quote(self.text, start, limit)
            && bytes.get(close + 1).is_none_or(|&next| is_end(next) || b",}]/".contains(&next))
        {
            return Some((start + 1..close, quote));
        }
        // A word of the shell, which may have quoted parts.
        let mut at = start;
        while let Some(&byte) = bytes.get(at).filter(|&&byte| !is_end(byte)) {
            at = match byte {
                _ if Some(byte) == open_quote => break,
                b'\\' if bytes.get(at + 1).is_some_and(|next| !b"\r\n".contains(next)) => at + 2,
                b'(' => at + bytes[at..limit.max(at)].iter().position(|&next| next == b')')? + 1,
                b'"' | b'\'' | b'`' => closing_quote(self.text, at, limit).unwrap_or(at) + 1,
                _ => at + 1,
            };
        }
        if separator == Separator::Colon && self.text[start..at].ends_with(',') {
            at -= 1;
        }
        (at > start).then_some((start..at, Quote::Bare))
    }
}

/// Returns the text from the value on.
fn separator<'a>(
    before: &str,
    name: &str,
    after: &'a str,
    is_first: bool,
) -> Option<(Separator, &'a str)> {
    let skip_spaces = |text: &'a str| text.trim_start_matches([' ', '\t']);
    if before.ends_with('<') {
        return after.strip_prefix('>').map(|rest| (Separator::Tag, rest));
    }
    // In a shell, `NAME= command` sets nothing.
    if let Some(rest) = after.strip_prefix('=') {
        return (!rest.starts_with(['=', '~'])).then_some((Separator::Equals, rest));
    }
    let spaced = skip_spaces(after);
    if let Some(rest) = ["=>", ":=", "="].iter().find_map(|sign| spaced.strip_prefix(sign)) {
        return (!rest.starts_with(['=', '~'])).then_some((Separator::Equals, skip_spaces(rest)));
    }
    if let Some(rest) = spaced.strip_prefix(':') {
        return rest.starts_with([' ', '\t', '"']).then_some((Separator::Colon, skip_spaces(rest)));
    }
    if spaced.len() == after.len() {
        return None;
    }
    let mut words =
        before.split_whitespace().rev().take(4).skip_while(|word| word.starts_with('-'));
    if matches!(words.next(), Some("set" | "setenv")) && !name.starts_with('-') {
        return Some((Separator::Command, spaced));
    }
    let is_flag = name.starts_with("--") && !spaced.starts_with('-');
    (is_flag || is_first).then_some((Separator::Space, spaced))
}
