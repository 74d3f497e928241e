//! Secrets with no format of their own: a random value, with words before it that say what it is.

use std::ops::Range;
use std::sync::LazyLock;

use foldhash::HashMap;
use reins_model::table;

use super::assignments::is_template;

pub const CONTEXT: &str = include_str!("../../data/secret-context.txt");
const MIN_LENGTH: usize = 16;
/// A longer run is data, such as an image.
const MAX_LENGTH: usize = 2048;
/// With no word to go by, only a prefix and this many characters make a token.
const MIN_PREFIXED_LENGTH: usize = 32;
const MIN_ONE_CASE_LENGTH: usize = 40;
const MAX_PREFIX_LENGTH: usize = 16;
/// How far back the value's name, and a vendor's, may start.
const NAME_DISTANCE: usize = 64;
const VENDOR_DISTANCE: usize = 160;
/// As in `token_for_ci`: how many words may stand between a telling one and the value.
const MAX_WORDS_BETWEEN: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Word {
    Sure,
    Weak,
    Kind,
    Never,
    Thing,
    Sample,
    Filler,
    Vendor,
}

static WORDS: LazyLock<HashMap<Word, foldhash::HashSet<&str>>> = LazyLock::new(|| {
    let classes = [
        (Word::Sure, "sure"),
        (Word::Weak, "weak"),
        (Word::Kind, "kind"),
        (Word::Never, "never"),
        (Word::Thing, "thing"),
        (Word::Sample, "sample"),
        (Word::Filler, "filler"),
        (Word::Vendor, "vendor"),
    ];
    classes
        .into_iter()
        .map(|(word, class)| (word, table::list(CONTEXT, class).into_iter().collect()))
        .collect()
});

fn is(class: Word, word: &str) -> bool {
    let words = &WORDS[&class];
    words.contains(word) || class == Word::Sure && words.iter().any(|ending| word.ends_with(ending))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// Hex or a UUID, as most hashes and ids are.
    Hex,
    Mixed,
}

fn is_value_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/_-.~".contains(&byte)
}

/// The secrets in `text`, in order.
pub fn spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    // The address of a download is often signed by the server that redirected to it.
    let is_download = text.starts_with("GET ") || text.starts_with("HEAD ");
    let mut at = if is_download { text.find('\n').unwrap_or(text.len()) } else { 0 };
    let bytes = text.as_bytes();
    let runs = std::iter::from_fn(move || {
        // Looking backwards from where a run would have to reach skips most of a text.
        while let Some(gap) =
            bytes.get(at..at + MIN_LENGTH)?.iter().rposition(|&byte| !is_value_byte(byte))
        {
            at += gap + 1;
        }
        let start = at;
        at += bytes[at..].iter().take_while(|&&byte| is_value_byte(byte)).count();
        Some(start..at)
    });
    runs.filter(|run| run.len() <= MAX_LENGTH).filter_map(|run| secret_in(text, run))
}

fn secret_in(text: &str, run: Range<usize>) -> Option<Range<usize>> {
    let whole = text[run.clone()].trim_end_matches('.');
    let prefix = &whole[..prefix_length(whole)];
    let value = &whole[prefix.len()..];
    // Every path in the log comes here, so the cheapest test is first.
    if is_file_name(value) {
        return None;
    }
    let shape = shape_of(value)?;
    let after = &text[run.end..];
    let is_code = after.starts_with(['(', '!'])
        || after.starts_with("::")
        || text[..run.start].ends_with("::");
    if is_template(whole) || is_code || is_in_id(text, run.start) {
        return None;
    }
    let start = run.start + prefix.len();
    let is_path = prefix.contains('/');
    if is_path && value.contains('/') && shape_of(value.split('/').next()?).is_none() {
        return None;
    }
    let is_secret = if is_path {
        is_named_by_path(prefix)
    } else {
        is_named(text, run.start, shape)
            || is_login_argument(text, &run)
            || has_token_prefix(prefix, value, shape)
    };
    let padding = after.bytes().take(2).take_while(|&byte| byte == b'=').count();
    is_secret.then(|| if is_path { start } else { run.start }..start + value.len() + padding)
}

/// How much of a run is leading words, as in `acme_live_` or `/api/token/`.
fn prefix_length(run: &str) -> usize {
    let is_word = |part: &&str| {
        let word = part.trim_end_matches(['_', '-', '.', '/']);
        let letters = word.trim_end_matches(|next: char| next.is_ascii_digit());
        let is_one_case = letters.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
            || letters.bytes().all(|byte| byte.is_ascii_uppercase());
        word.len() < part.len()
            && word.len() < MIN_LENGTH
            && word.len() - letters.len() <= 2
            && is_one_case
    };
    run.split_inclusive(['_', '-', '.', '/']).take_while(is_word).map(str::len).sum()
}

/// `None` unless the value looks random.
fn shape_of(value: &str) -> Option<Shape> {
    let bytes: Vec<_> = value.bytes().filter(u8::is_ascii_alphanumeric).collect();
    let distinct = bytes.iter().fold(0u128, |seen, byte| seen | 1 << byte).count_ones();
    if bytes.len() < MIN_LENGTH || distinct < 8 || bytes.iter().all(u8::is_ascii_digit) {
        return None;
    }
    if bytes.iter().all(u8::is_ascii_hexdigit) {
        return Some(Shape::Hex);
    }
    let changes = |class: fn(&u8) -> bool| {
        bytes.windows(2).filter(|pair| class(&pair[0]) != class(&pair[1])).count()
    };
    let digit_changes = changes(u8::is_ascii_digit);
    let case_changes = changes(u8::is_ascii_uppercase);
    let in_words: usize = value
        .split(|next: char| !next.is_ascii_lowercase())
        .filter(|word| word.len() >= 3 && word.contains(['a', 'e', 'i', 'o', 'u']))
        .map(str::len)
        .sum();
    if value.contains(|next: char| next.is_ascii_uppercase()) && is_identifier(value) {
        return None;
    }
    let longest_part = value.split(['_', '-', '.', '/']).map(str::len).max().unwrap_or(0);
    let digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
    let mixes_digits = digit_changes >= 3 && digit_changes * 8 >= bytes.len().min(64)
        || digits >= 5 && longest_part >= 24;
    let mixes_cases = case_changes * 4 >= bytes.len() && in_words * 5 < bytes.len() * 2;
    let is_grouped = digit_changes * 4 >= bytes.len();
    let is_random = mixes_digits || mixes_cases || is_random_letters(value);
    (is_random && longest_part >= 10 || is_grouped).then_some(Shape::Mixed)
}

/// Words have more vowels, and use fewer letters.
fn is_random_letters(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_one_case = value == lower || value == value.to_ascii_uppercase();
    let longest_without_vowel = lower.split(['a', 'e', 'i', 'o', 'u']).map(str::len).max();
    is_one_case
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && longest_without_vowel >= Some(6)
        && lower.matches(['j', 'k', 'q', 'v', 'w', 'x', 'y', 'z']).count() * 6 >= value.len()
}

/// Whether it is mostly capitalised words and numbers, as `Ed25519PublicKey` is.
fn is_identifier(value: &str) -> bool {
    let tails = value.split(|next: char| next.is_ascii_uppercase()).skip(1);
    let words = tails
        .map(|tail| tail.split(|next: char| !next.is_ascii_lowercase()).next().unwrap_or(tail));
    let in_words: usize = words
        .filter(|word| word.len() >= 2 && word.contains(['a', 'e', 'i', 'o', 'u', 'y']))
        .map(|word| word.len() + 1)
        .sum();
    let letters = value.bytes().filter(u8::is_ascii_alphabetic).count();
    in_words * 3 >= letters * 2
}

/// Whether `start` lies within an AWS resource name, a hash in a Python package's `RECORD`, or a
/// public part of a link to an OAuth login.
fn is_in_id(text: &str, start: usize) -> bool {
    let before = &text[text.ceil_char_boundary(start.saturating_sub(VENDOR_DISTANCE))..start];
    let word = before.rsplit([' ', '\n', '"', '\'', ',', '&']).next().unwrap_or(before);
    word.contains("arn:aws")
        || word == "sha256="
        || ["client_id=", "code_challenge=", "state="]
            .iter()
            .any(|name| word.rsplit('?').next() == Some(name))
            && text.contains("response_type=code")
}

fn is_file_name(value: &str) -> bool {
    value.rsplit_once('.').is_some_and(|(_, ending)| {
        (1..=5).contains(&ending.len()) && ending.bytes().all(|byte| byte.is_ascii_lowercase())
    })
}

/// The words of `text` in lower case, the last one first.
fn words_backwards(text: &str) -> Vec<String> {
    let mut words = crate::words(text);
    words.reverse();
    words
}

/// Whether the words before `start` say that a credential follows.
fn is_named(text: &str, start: usize, shape: Shape) -> bool {
    let window =
        |distance: usize| &text[text.ceil_char_boundary(start.saturating_sub(distance))..start];
    let before = window(NAME_DISTANCE);
    // A value on a line of its own belongs to the line above.
    let mut words = Vec::new();
    for line in before.rsplit(['\n', ';']).take(2) {
        words = words_backwards(line);
        words.retain(|word| !is(Word::Filler, word));
        if !words.is_empty() {
            break;
        }
    }
    let near = &words[..words.len().min(MAX_WORDS_BETWEEN + 1)];
    let has_vendor = || {
        let text = window(VENDOR_DISTANCE).to_ascii_lowercase();
        let plain = text.split(|next: char| !next.is_ascii_alphanumeric());
        let glued =
            |word: &str| (4..=word.len().min(16)).any(|length| is(Word::Vendor, &word[..length]));
        plain.into_iter().any(|word| is(Word::Vendor, word) || glued(word))
    };
    if names_no_credential(near, has_vendor) {
        return false;
    }
    let has = |class| near.iter().any(|word| is(class, word));
    let is_assigned = before.trim_end().ends_with(['=', ':', '"', '\'']);
    // As in `ACME_KEY`. A `key` by itself is as often that of a map.
    let name = before.trim_end_matches([' ', '=', ':', '"', '\'']);
    let is_compound =
        ["_key", "-key", "_KEY", "-KEY", "Key"].iter().any(|ending| name.ends_with(ending));
    match near {
        [] => false,
        // An id says which key, and is not the key.
        [id, ..] if id == "id" => {
            (has(Word::Sure) || has(Word::Weak) || has(Word::Kind)) && has_vendor()
        }
        _ if has(Word::Sure) || is_compound => true,
        [last, ..] if is(Word::Vendor, last) => {
            shape == Shape::Mixed || !before.contains(['@', '#', '/'])
        }
        [last, kind, ..] if is(Word::Weak, last) && is(Word::Kind, kind) => true,
        [kind, key, ..] if key == "key" && is(Word::Kind, kind) => true,
        _ if has(Word::Weak) && has_vendor() => true,
        [last, ..] if is(Word::Weak, last) => shape == Shape::Mixed,
        // The telling word may be further back on the line.
        _ => {
            let is_telling = |word: &String| is(Word::Sure, word) || is(Word::Vendor, word);
            let is_told =
                words.iter().any(is_telling) && !words.iter().any(|word| speaks_against(word));
            is_assigned && is_told && (shape == Shape::Mixed || !before.contains(['@', '#', '/']))
        }
    }
}

fn speaks_against(word: &str) -> bool {
    is(Word::Never, word) || is(Word::Thing, word) || is(Word::Sample, word)
}

/// Tells `token_hash` and `page_token` from `NODE_AUTH_TOKEN` and `AZURE_STORAGE_KEY`. `near` has the
/// last word first.
fn names_no_credential(near: &[String], has_vendor: impl Fn() -> bool) -> bool {
    let is_telling = |word: &String| is(Word::Sure, word) || is(Word::Weak, word);
    let at = near.iter().position(is_telling).unwrap_or(near.len());
    let (after, rest) = near.split_at(at);
    if after.iter().any(|word| speaks_against(word)) {
        return true;
    }
    // Before a domain's ending, `example` is a host and says nothing of the value.
    let is_sample = rest.iter().any(|word| is(Word::Sample, word))
        && !rest.iter().any(|word| matches!(word.as_str(), "com" | "org" | "net"));
    match rest {
        _ if is_sample => true,
        [noun, qualifier, ..] if noun == "token" || is(Word::Weak, noun) => {
            let is_public = rest.iter().any(|word| word.starts_with("pub"));
            is_public || is(Word::Never, qualifier) || is(Word::Thing, qualifier) && !has_vendor()
        }
        _ => false,
    }
}

/// As in `curl -u me:VALUE` and `curl -u VALUE:`.
fn is_login_argument(text: &str, run: &Range<usize>) -> bool {
    let before =
        &text[text.ceil_char_boundary(run.start.saturating_sub(VENDOR_DISTANCE))..run.start];
    let flag = before.rsplit(' ').nth(1);
    matches!(flag, Some("-u" | "--user"))
        && (before.ends_with(':') || text[run.end..].starts_with(':'))
}

/// As in `https://host/api/token/VALUE`, or a webhook.
fn is_named_by_path(prefix: &str) -> bool {
    let words = words_backwards(prefix);
    let is_hook =
        |word: &String| matches!(word.as_str(), "hook" | "hooks" | "webhook" | "webhooks");
    words.first().is_some_and(|last| is(Word::Sure, last) && last != "authorization")
        || words.iter().take(2).any(is_hook)
}

/// As in `acme_sk_VALUE`. Most services now mark their tokens like this.
fn has_token_prefix(prefix: &str, value: &str, shape: Shape) -> bool {
    let words = words_backwards(prefix);
    if words.is_empty() || words.len() > 4 || words.iter().any(|word| speaks_against(word)) {
        return false;
    }
    let is_telling = |word: &String| {
        is(Word::Sure, word)
            || matches!(word.as_str(), "sk" | "pat" | "key" | "api" | "live" | "prod" | "tok")
    };
    let is_base62 = shape == Shape::Mixed
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        && (value.bytes().any(|byte| byte.is_ascii_uppercase())
            || value.len() >= MIN_ONE_CASE_LENGTH)
        && value.bytes().any(|byte| byte.is_ascii_lowercase())
        && value.bytes().any(|byte| byte.is_ascii_digit())
        && value.matches(['_', '-']).count() * 12 <= value.len();
    let is_short = (3..=MAX_PREFIX_LENGTH).contains(&prefix.len())
        && prefix.ends_with(['_', '-'])
        && !prefix.starts_with(['_', '-']);
    words.iter().any(is_telling) && value.len() >= 20 && words[words.len() - 1] != "pk"
        || is_short && is_base62 && value.len() >= MIN_PREFIXED_LENGTH
}
