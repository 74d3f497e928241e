//! The syntaxes with one setting a line.

use std::ops::Range;

use super::document::{Field, Parsed, Quote, closing_quote, line_end, lines, trim, unquote};
use crate::harmless;

/// The dialects of Node, Python, Ruby, Docker and the shell, taken together.
pub fn dotenv(text: &str) -> Parsed<Vec<Field>> {
    let mut fields: Vec<Field> = Vec::new();
    for line in lines(text) {
        let line = trim(text, line);
        let is_within_value = fields.last().is_some_and(|last| line.start < last.quoted().end);
        let source = &text[line.clone()];
        if is_within_value || source.is_empty() || source.starts_with('#') {
            continue;
        }
        let assignment = source.split_once(['=', ':']).and_then(|(before, value)| {
            let name = before.split_whitespace().last()?.trim_matches(['"', '\'']);
            let is_name = name.chars().all(|next| next.is_alphanumeric() || "_.-".contains(next));
            // The last line of some base64 also has an equals sign.
            let is_padding = value.trim_matches('=').is_empty() && harmless::looks_random(name);
            (is_name && !is_padding).then_some((name, value))
        });
        match assignment {
            Some((name, value)) => {
                let (value, quote) = dotenv_value(text, line.end - value.len()..line.end);
                fields.push(Field::new("", name, value, quote));
            }
            None if is_shell_line(source) => {}
            None => return Err(line.start),
        }
    }
    Ok(fields)
}

/// A line that only names a variable, or a command that people put in files that a shell reads.
fn is_shell_line(line: &str) -> bool {
    const COMMANDS: [&str; 9] =
        ["export", "unset", "set", "source", ".", "if", "then", "else", "fi"];
    let first = line.split_whitespace().next().unwrap_or_default();
    let is_variable = line.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    (is_variable || COMMANDS.contains(&first)) && harmless::is_words(line)
}

/// `rest` is what follows the equals sign. A quoted value may go on past it.
fn dotenv_value(text: &str, rest: Range<usize>) -> (Range<usize>, Quote) {
    let value = trim(text, rest.clone());
    if let Some(quote) = text[value.clone()].bytes().next().and_then(Quote::of) {
        let close = closing_quote(text, value.start, text.len()).filter(|close| {
            let after = text[close + 1..line_end(text, *close)].trim_start();
            after.is_empty() || after.starts_with('#') || after == ";"
        });
        return close.map_or((value.clone(), Quote::Bare), |close| (value.start + 1..close, quote));
    }
    let source = &text[rest.clone()];
    let length = source.find(" #").or_else(|| source.find("\t#")).unwrap_or(source.len());
    (trim(text, rest.start..rest.start + length), Quote::Bare)
}

/// Also `.npmrc`, git's settings and Java's properties.
pub fn ini(text: &str) -> Vec<Field> {
    let mut fields: Vec<Field> = Vec::new();
    let mut section = "";
    for whole in lines(text) {
        let line = trim(text, whole.clone());
        let source = &text[line.clone()];
        if source.is_empty() || source.starts_with(['#', ';']) {
            continue;
        }
        if let Some((name, _)) = source.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
            // The name is part of each key, so it must be free of the logins that URLs can hold.
            section = name.rsplit('@').next().unwrap_or(name);
            continue;
        }
        let separator = [source.find('='), source.find(": ")].into_iter().flatten().min();
        let field = match (separator.or_else(|| source.find(':')), fields.last()) {
            (Some(at), _) if !source[at..].starts_with("://") => {
                let (value, quote) = unquote(text, trim(text, line.start + at + 1..line.end));
                let key = source[..at].trim();
                let name = key.rsplit(':').next().unwrap_or(key).to_owned();
                Field { name, ..Field::new(section, key, value, quote) }
            }
            // An indented line continues the value above it.
            (_, Some(last)) if line.start > whole.start && last.scope == section => {
                Field { value: line, quote: Quote::Bare, ..last.clone() }
            }
            _ => Field::new(section, "", line, Quote::Bare),
        };
        fields.push(field);
    }
    fields
}

pub fn netrc(text: &str) -> Parsed<Vec<Field>> {
    let mut fields = Vec::new();
    let mut machine = "";
    let mut at = 0;
    while let Some(word) = next_word(text, at) {
        at = word.end;
        match &text[word.clone()] {
            "default" => machine = "",
            // A macro lasts until a blank line.
            "macdef" => {
                let blank = ["\n\n", "\n\r\n"].iter().filter_map(|end| text[at..].find(end)).min();
                at = blank.map_or(text.len(), |length| at + length);
                fields.push(Field::new(machine, "macdef", word.end..at, Quote::Block));
            }
            name
            @ ("machine" | "login" | "user" | "password" | "account" | "port" | "protocol") => {
                let word = next_word(text, at).ok_or(at)?;
                at = word.end;
                let (value, quote) = unquote(text, word);
                if name == "machine" {
                    machine = &text[value];
                } else {
                    fields.push(Field::new(machine, name, value, quote));
                }
            }
            comment if comment.starts_with('#') => at = line_end(text, at),
            _ => return Err(word.start),
        }
    }
    Ok(fields)
}

fn next_word(text: &str, at: usize) -> Option<Range<usize>> {
    let start = text.len() - text[at..].trim_start().len();
    if text[start..].starts_with('"')
        && let Some(close) = closing_quote(text, start, line_end(text, start))
    {
        return Some(start..close + 1);
    }
    Some(start..start + text[start..].split_whitespace().next()?.len())
}

/// `host:port:database:user:password`
pub fn pgpass(text: &str) -> Parsed<Vec<Field>> {
    let mut fields = Vec::new();
    for line in lines(text) {
        // A line that is commented out still holds a password.
        let source = &text[line.clone()];
        if let Some((at, _)) = source.match_indices(':').nth(3) {
            let login = source[..at].trim_start_matches(['#', ' ']);
            fields.push(Field::new(login, "password", line.start + at + 1..line.end, Quote::Bare));
        } else if !source.trim().is_empty() && !source.starts_with('#') {
            return Err(line.start);
        }
    }
    Ok(fields)
}
