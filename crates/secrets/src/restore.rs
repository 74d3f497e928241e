//! Puts the real values back into an edited copy.

use std::ops::Range;

use crate::mask::Entry;
use crate::placeholder::MARKER;
use crate::syntax::{self, Document, Field};
use crate::{Detector, Error, Mask};

/// A shorter placeholder may be somewhere else by chance.
const MIN_DISTINCT_LENGTH: usize = 6;

/// One placeholder that becomes real.
struct Replacement<'a> {
    range: Range<usize>,
    entry: &'a Entry,
    bytes: &'a [u8],
}

impl Mask {
    /// Returns `edited` with the secret for each placeholder that stands under its own key.
    ///
    /// Fails if that would lose a secret to a placeholder, or leave one that is no longer masked.
    pub fn restore(&mut self, edited: &[u8], detector: Detector<'_>) -> Result<Vec<u8>, Error> {
        let parsed = syntax::as_text(edited).and_then(|text| Ok((self.finder.parse(&text)?, text)));
        let (document, text) = match parsed {
            Ok(parsed) => parsed,
            Err(error) if self.has_placeholder(edited) => return Err(error),
            Err(_) => return Ok(edited.to_vec()),
        };
        let replacements = self.replacements(&text, &document)?;
        self.check_nothing_is_lost(&text, &document, &replacements)?;

        let mut restored = Vec::new();
        let mut places = Vec::new();
        let mut done = 0;
        for Replacement { range, entry, bytes } in replacements {
            restored.extend(&edited[done..range.start]);
            let start = restored.len() + (bytes.len() - entry.real.len()) / 2;
            places.push((start..start + entry.real.len(), entry));
            restored.extend(bytes);
            done = range.end;
        }
        restored.extend(&edited[done..]);
        self.check_nothing_is_exposed(&restored, &places, detector)?;

        let written = self.finder.search(&text, &document, detector, &[]);
        self.written.extend(written.into_iter().map(|secret| (secret.field.key, secret.spelling)));
        Ok(restored)
    }

    /// Checks that `content`, a file with the real secrets of `moved`, is as well masked here.
    pub fn covers(&self, moved: &Self, content: &[u8], detector: Detector<'_>) -> bool {
        let here = self.finder.secrets(content, detector);
        let there = moved.finder.secrets(content, detector);
        here.is_ok_and(|here| {
            let is_covered =
                |range: &Range<usize>| here.iter().any(|other| contains(&other.range, range));
            there.is_ok_and(|there| there.iter().all(|secret| is_covered(&secret.range)))
        })
    }

    fn has_placeholder(&self, content: &[u8]) -> bool {
        let text = String::from_utf8_lossy(content).replace('\0', "");
        text.contains(MARKER) || self.by_placeholder.keys().any(|spelling| text.contains(spelling))
    }

    fn replacements(&self, text: &str, document: &Document) -> Result<Vec<Replacement<'_>>, Error> {
        let outside = Field::default();
        let mut replacements = Vec::new();
        for entry in &self.entries {
            for range in places_of(&entry.placeholder.spelling, text) {
                let field = document.field_at(range.start).unwrap_or(&outside);
                if !is_own_key(entry, field) {
                    continue;
                }
                let needs_no_quotes = entry
                    .real
                    .iter()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_./+=".contains(byte));
                replacements.push(match &entry.quoted {
                    _ if field.quote == entry.field.quote || needs_no_quotes => {
                        Replacement { range, entry, bytes: &entry.real }
                    }
                    Some(bytes) if range == field.value => {
                        Replacement { range: field.quoted(), entry, bytes }
                    }
                    _ => return Err(Error::Requoted(label(entry))),
                });
            }
        }
        replacements.sort_by_key(|replacement| replacement.range.start);
        replacements.dedup_by(|next, kept| next.range.start < kept.range.end);
        Ok(replacements)
    }

    fn check_nothing_is_lost(
        &self,
        text: &str,
        document: &Document,
        replacements: &[Replacement<'_>],
    ) -> Result<(), Error> {
        let is_replaced = |at: usize| replacements.iter().any(|done| done.range.contains(&at));
        for entry in &self.entries {
            if replacements.iter().any(|done| done.entry.real == entry.real) {
                continue;
            }
            let spelling = &entry.placeholder.spelling;
            let has_moved = spelling.len() >= MIN_DISTINCT_LENGTH && text.contains(spelling);
            // Another's placeholder, or the start of its own that a crash left.
            let holds_placeholder = |field: &Field| {
                let value = &text[field.value.clone()];
                let is_cut = !value.is_empty() && value != spelling && spelling.starts_with(value);
                let is_other =
                    self.by_placeholder.contains_key(value) && !is_replaced(field.value.start);
                is_cut
                    || is_other
                    || value
                        .match_indices(MARKER)
                        .any(|(at, _)| !is_replaced(field.value.start + at))
            };
            let mut own_fields =
                document.fields.iter().filter(|field| field.key == entry.field.key);
            if has_moved || own_fields.any(holds_placeholder) {
                return Err(Error::WouldLose(label(entry)));
            }
        }
        Ok(())
    }

    /// The next run knows only what the file says, so that alone must keep each secret masked.
    fn check_nothing_is_exposed(
        &self,
        restored: &[u8],
        places: &[(Range<usize>, &Entry)],
        detector: Detector<'_>,
    ) -> Result<(), Error> {
        let found = self.finder.secrets(restored, detector).unwrap_or_default();
        for (place, entry) in places {
            let index = found.partition_point(|secret| secret.range.end <= place.start);
            if !found.get(index).is_some_and(|secret| contains(&secret.range, place)) {
                return Err(Error::WouldExpose(label(entry)));
            }
        }
        Ok(())
    }
}

fn contains(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// Where `placeholder` stands as a whole word.
fn places_of<'a>(placeholder: &'a str, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let is_part = |next: char| next.is_ascii_alphanumeric();
    let places = text.match_indices(placeholder).map(|(at, _)| at..at + placeholder.len());
    places.filter(move |place| {
        !text[..place.start].ends_with(is_part) && !text[place.end..].starts_with(is_part)
    })
}

/// A line keeps its key when it is commented out or back in, though a comment is in no section.
fn is_own_key(entry: &Entry, field: &Field) -> bool {
    let is_commented = entry.field.is_comment || field.is_comment;
    field.key == entry.field.key || is_commented && field.name == entry.field.name
}

fn label(entry: &Entry) -> String {
    match entry.field.name.as_str() {
        "" => "one line".into(),
        name => format!("`{name}`"),
    }
}
