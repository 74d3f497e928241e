//! Picks the secrets among a file's settings.

use std::ops::Range;
use std::path::Path;

use crate::harmless::{self, is_plain, is_reference, is_sample, is_words, looks_random};
use crate::names::{Naming, naming};
use crate::search::occurrences;
use crate::syntax::{self, Document, Field, Quote, SEPARATOR, Syntax, loose};
use crate::{Detector, Error, Secret, placeholder, url};

/// A shorter secret is not looked for in the rest of its file, where it could be by chance.
const MIN_REPEATED_LENGTH: usize = 8;
/// A value may hold settings, as a command line does, and so may those.
const MAX_NESTING: usize = 2;

/// What a file is for, which decides how much of it is secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meant {
    /// Every value is secret that is not plainly harmless, as in `.env`.
    ForSecrets,
    /// Only values that their name or format gives away, as in a shell profile.
    ForSettings,
}

/// Finds the secrets of one file.
#[derive(Clone, Copy, Debug)]
pub struct Finder {
    /// `None` until content has shown it.
    syntax: Option<Syntax>,
    meant: Meant,
}

impl Finder {
    /// The file's name gives its syntax, or else its content will.
    pub fn new(path: &Path, meant: Meant) -> Self {
        Self { syntax: Syntax::by_name(path), meant }
    }

    /// The secrets in `content`, in order.
    pub fn secrets(&self, content: &[u8], detector: Detector<'_>) -> Result<Vec<Secret>, Error> {
        let text = syntax::as_text(content)?;
        Ok(self.search(&text, &self.parse(&text)?, detector, &[]))
    }

    pub(crate) fn parse(&self, text: &str) -> Result<Document, Error> {
        let syntax = self.syntax.or_else(|| Syntax::by_content(text));
        match (syntax.map(|syntax| syntax.parse(text)), self.meant) {
            (Some(Ok(document)), _) => Ok(document),
            _ if text.trim().is_empty() => Ok(Document::default()),
            (_, Meant::ForSettings) if syntax != Some(Syntax::None) => Syntax::Shell.parse(text),
            (Some(Err(error)), _) => Err(error),
            (None, _) => Err(Error::UnknownSyntax),
        }
    }

    /// `known` are spellings that are secret wherever they stand.
    pub(crate) fn search(
        &self,
        text: &str,
        document: &Document,
        detector: Detector<'_>,
        known: &[&str],
    ) -> Vec<Secret> {
        let mut search = Search { text, spans: detector(text), in_urls: Vec::new() };
        // Most of a script is neither a secret nor plainly harmless.
        let is_script = self.syntax == Some(Syntax::Shell);
        for field in &document.fields {
            let is_strict = self.meant == Meant::ForSecrets && !field.is_guess;
            let is_code = is_script && text[field.value.clone()].contains(['$', '`', ' ']);
            let meant = if is_strict && !is_code { Meant::ForSecrets } else { Meant::ForSettings };
            search.field(field, meant, 0);
        }
        search.urls(0..text.len(), Meant::ForSettings);
        if self.meant == Meant::ForSecrets {
            for comment in &document.comments {
                search.prose(comment.clone(), document);
            }
        }
        search.repeats(known);
        search.into_secrets(document)
    }
}

struct Search<'a> {
    text: &'a str,
    spans: Vec<Range<usize>>,
    /// Where the spans start that are percent-encoded.
    in_urls: Vec<usize>,
}

impl Search<'_> {
    fn field(&mut self, field: &Field, meant: Meant, nesting: usize) {
        let mut range = field.value.clone();
        let mut value = &self.text[range.clone()];
        // `${NAME:-default}`
        if let Some((_, default)) = value.strip_prefix("${").and_then(|rest| rest.split_once(":-"))
            && let Some(default) = default.strip_suffix('}')
        {
            range = range.end - 1 - default.len()..range.end - 1;
            value = default;
        }
        // `Bearer TOKEN`
        if let Some((scheme, token)) = value.split_once(' ')
            && ["bearer", "basic", "token"].contains(&scheme.to_ascii_lowercase().as_str())
            && !is_words(token)
        {
            range.start = range.end - token.len();
            value = token;
        }
        let is_url = value.split_once("://").is_some_and(|(scheme, _)| is_words(scheme));
        let is_fetched =
            is_reference(value) && (field.quote != Quote::Single || value.contains('{'));
        if is_url && (naming(&field.name) != Naming::Secret || self.has_login(range.clone())) {
            self.urls(range, meant);
        } else if !is_fetched && is_secret(field, value, meant) {
            self.spans.push(range);
        } else if nesting < MAX_NESTING {
            for inner in loose::fields(self.text, range) {
                self.field(&inner, Meant::ForSettings, nesting + 1);
            }
        }
    }

    fn has_login(&self, range: Range<usize>) -> bool {
        url::all(self.text, range).iter().any(|url| !url.password.is_empty())
    }

    fn urls(&mut self, range: Range<usize>, meant: Meant) {
        for url in url::all(self.text, range) {
            let password = &self.text[url.password.clone()];
            let is_default = password == &self.text[url.user.clone()] && is_words(password);
            if !is_default && !is_reference(password) && !is_sample(password) {
                self.url_part(url.password);
            }
            if looks_random(&self.text[url.user.clone()]) {
                self.url_part(url.user);
            }
            let mut start = url.rest.start;
            for part in self.text[url.rest].split(['/', '?', '&', ';', '#']) {
                let (name, value) = part.split_once('=').unwrap_or(("", part));
                let is_secret = match naming(name) {
                    Naming::Secret => !is_sample(value),
                    Naming::Maybe => !is_words(value),
                    _ => meant == Meant::ForSecrets && looks_random(value),
                };
                let end = start + part.len();
                if is_secret && !is_reference(value) {
                    self.url_part(end - value.len()..end);
                }
                start = end + 1;
            }
        }
    }

    fn url_part(&mut self, range: Range<usize>) {
        self.in_urls.push(range.start);
        self.spans.push(range);
    }

    /// People note old passwords in comments.
    fn prose(&mut self, comment: Range<usize>, document: &Document) {
        let mut start = comment.start;
        for word in self.text[comment].split([' ', '\t', '\n', '\r', '"', '\'', '=']) {
            let bare = word.trim_start_matches(['#', ';', '/', '(']);
            let range = start + word.len() - bare.len()..start + word.len();
            let is_judged = document.field_at(range.start).is_some_and(|field| !field.is_guess);
            let is_assigned =
                bare.ends_with(':') || self.text[range.end..].trim_start().starts_with('=');
            let is_name = is_assigned && !looks_random(bare);
            if !is_words(bare) && !is_judged && !is_name && !word.contains("://") {
                self.spans.push(range);
            }
            start += word.len() + 1;
        }
    }

    fn repeats(&mut self, known: &[&str]) {
        let found = self.spans.iter().filter_map(|span| self.text.get(span.clone()));
        let mut spellings: Vec<_> = found.chain(known.iter().copied()).collect();
        spellings.retain(|spelling| spelling.len() >= MIN_REPEATED_LENGTH && !is_plain(spelling));
        spellings.sort_unstable();
        spellings.dedup();
        let places = occurrences(&spellings, self.text.as_bytes());
        self.spans.extend(places.into_iter().map(|(_, place)| place));
    }

    /// Merges the spans, and cuts them at line ends so that the file keeps its shape.
    fn into_secrets(mut self, document: &Document) -> Vec<Secret> {
        let text = self.text;
        self.in_urls.sort_unstable();
        self.spans.retain(|span| !span.is_empty());
        let mut spans: Vec<_> = self.spans.iter().map(|span| widen(text, span, document)).collect();
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        let mut secrets = Vec::new();
        for span in spans {
            for line in syntax::lines(&text[span.clone()]) {
                let mut range = span.start + line.start..span.start + line.end;
                if line.len() < span.len() {
                    range = syntax::trim(text, range);
                }
                let spelling = &text[range.clone()];
                if spelling.is_empty() || placeholder::is_placeholder(spelling) {
                    continue;
                }
                secrets.push(Secret {
                    field: document.field_at(range.start).cloned().unwrap_or_default(),
                    spelling: spelling.to_owned(),
                    is_in_url: self.in_urls.binary_search(&range.start).is_ok(),
                    range,
                });
            }
        }
        secrets
    }
}

/// Makes a span cover whole words and escapes, and keeps it within the value that it starts in.
fn widen(text: &str, span: &Range<usize>, document: &Document) -> Range<usize> {
    let start = text.floor_char_boundary(span.start);
    let mut end = text.ceil_char_boundary(span.end);
    if let Some(field) = document.field_at(start).filter(|field| field.quote != Quote::Bare) {
        end = end.min(field.value.end);
    }
    let is_part = |next: char| next.is_ascii_alphanumeric();
    let before = text[..start].trim_end_matches(is_part).trim_end_matches('\\');
    before.len()..text.len() - text[end..].trim_start_matches(is_part).len()
}

fn is_secret(field: &Field, value: &str, meant: Meant) -> bool {
    if is_sample(value) || harmless::is_path(value) {
        return false;
    }
    let is_under_secret = || field.key.split(SEPARATOR).any(crate::is_secret_name);
    match (naming(&field.name), meant) {
        (Naming::Secret, _) if field.is_guess => !is_words(value),
        (Naming::Secret, Meant::ForSecrets) => {
            !(value.len() < 4 && harmless::is_small_number(value))
        }
        (Naming::Secret, Meant::ForSettings) => value.len() >= 4 && !is_computed(field, value),
        (Naming::Maybe, Meant::ForSecrets) => value.len() >= 4,
        (Naming::Maybe, Meant::ForSettings) => looks_random(value) && !is_computed(field, value),
        (Naming::Unknown, Meant::ForSecrets) => {
            !is_plain(&without_references(value)) || is_under_secret()
        }
        (Naming::About, Meant::ForSecrets) => looks_random(value) && !is_located(value),
        (Naming::Public, _) | (Naming::Unknown | Naming::About, Meant::ForSettings) => false,
    }
}

/// Whether a shell would work the value out from others.
fn is_computed(field: &Field, value: &str) -> bool {
    let expands = value.starts_with('$') || value.contains("${") || value.contains("$(");
    field.quote != Quote::Single && expands && !looks_random(value)
}

/// A host or an address may have a generated part, and is still no secret.
fn is_located(value: &str) -> bool {
    let ending =
        value.rsplit_once('.').map(|(_, ending)| ending.split(':').next().unwrap_or(ending));
    ending.is_some_and(|ending| ending.len() <= 8 && ending.chars().all(char::is_alphabetic))
}

fn without_references(value: &str) -> String {
    let mut pieces = value.split('$');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let is_variable = piece.starts_with(|next: char| next == '{' || next.is_ascii_uppercase());
        text + if is_variable { "/" } else { "$" } + piece
    })
}
