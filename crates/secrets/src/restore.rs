//! Puts the real values back into an edited copy.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::mask::Entry;
use crate::placeholder::MARKER;
use crate::search::occurrences;
use crate::syntax::{self, Document, Field};
use crate::{Detector, Error, Mask, Secret};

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
            there.is_ok_and(|there| there.iter().all(|secret| is_covered(&here, &secret.range)))
        })
    }

    /// Whether `copy` has a placeholder for a secret that none of `real_files` holds.
    pub fn has_orphans(&self, copy: &[u8], real_files: &[Vec<u8>]) -> bool {
        let placed = self.placeholders_in(copy).into_iter();
        let placed = placed.filter(|(_, place)| place.len() >= MIN_DISTINCT_LENGTH);
        !are_held(placed.map(|(entry, _)| entry), real_files)
    }

    /// Whether each of its secrets is in one of `real_files`.
    pub fn is_held_by(&self, real_files: &[Vec<u8>]) -> bool {
        are_held(self.entries.iter(), real_files)
    }

    fn placeholders_in(&self, text: &[u8]) -> Vec<(&Entry, Range<usize>)> {
        let spellings =
            Vec::from_iter(self.entries.iter().map(|entry| &*entry.placeholder.spelling));
        let places = occurrences(&spellings, text).into_iter();
        places.map(|(index, place)| (&self.entries[index], place)).collect()
    }

    fn has_placeholder(&self, content: &[u8]) -> bool {
        let text = String::from_utf8_lossy(content).replace('\0', "");
        text.contains(MARKER) || !self.placeholders_in(text.as_bytes()).is_empty()
    }

    fn replacements(&self, text: &str, document: &Document) -> Result<Vec<Replacement<'_>>, Error> {
        let outside = Field::default();
        let mut replacements = Vec::new();
        for (entry, range) in self.placeholders_in(text.as_bytes()) {
            let field = document.field_at(range.start).unwrap_or(&outside);
            if !is_whole_word(text, &range) || !is_own_key(entry, field) {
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
        let is_replaced = |at: usize| {
            let index = replacements.partition_point(|done| done.range.end <= at);
            replacements.get(index).is_some_and(|done| done.range.contains(&at))
        };
        let restored: HashSet<_> = replacements.iter().map(|done| &done.entry.real).collect();
        let present = self.placeholders_in(text.as_bytes()).into_iter();
        let present: HashSet<_> = present.map(|(entry, _)| &entry.placeholder.spelling).collect();
        let mut fields_by_key: HashMap<_, Vec<_>> = HashMap::new();
        for field in &document.fields {
            fields_by_key.entry(&field.key).or_default().push(field);
        }
        for entry in self.entries.iter().filter(|entry| !restored.contains(&entry.real)) {
            let spelling = &entry.placeholder.spelling;
            let has_moved = spelling.len() >= MIN_DISTINCT_LENGTH && present.contains(spelling);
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
            let mut own_fields = fields_by_key.get(&entry.field.key).into_iter().flatten().copied();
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
            if !is_covered(&found, place) {
                return Err(Error::WouldExpose(label(entry)));
            }
        }
        Ok(())
    }
}

fn are_held<'a>(entries: impl Iterator<Item = &'a Entry>, files: &[Vec<u8>]) -> bool {
    let secrets = Vec::from_iter(entries.filter_map(|entry| str::from_utf8(&entry.real).ok()));
    let held = files.iter().flat_map(|file| occurrences(&secrets, file));
    secrets.is_empty()
        || held.map(|(index, _)| index).collect::<HashSet<_>>().len() == secrets.len()
}

/// Whether `place` lies within one of `secrets`, which are in order.
fn is_covered(secrets: &[Secret], place: &Range<usize>) -> bool {
    let index = secrets.partition_point(|secret| secret.range.end <= place.start);
    let next = secrets.get(index).map(|secret| &secret.range);
    next.is_some_and(|range| range.start <= place.start && place.end <= range.end)
}

fn is_whole_word(text: &str, place: &Range<usize>) -> bool {
    let is_part = |next: char| next.is_ascii_alphanumeric();
    !text[..place.start].ends_with(is_part) && !text[place.end..].starts_with(is_part)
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
