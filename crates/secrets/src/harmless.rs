//! Values that are plainly no secrets, and those that plainly look like one.

use std::sync::LazyLock;

use reins_model::table;

use crate::names::{self, WORDS};

/// A port, a timeout or a year. A longer number may be an account or a code.
const MAX_NUMBER_DIGITS: usize = 6;
/// As in `s3`, `utf8` and `http2`. Also any abbreviation.
const MAX_ABBREVIATION: usize = 5;
const MAX_WORD: usize = 16;
const MIN_RANDOM_LENGTH: usize = 16;

static DEFAULTS: LazyLock<Vec<&str>> = LazyLock::new(|| table::list(WORDS, "default"));
static SAMPLES: LazyLock<Vec<&str>> = LazyLock::new(|| table::list(WORDS, "sample"));

fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|run| !run.is_empty())
}

fn is_pronounceable(word: &str) -> bool {
    let consonants = word.split(['a', 'e', 'i', 'o', 'u', 'y']);
    word.len() <= MAX_WORD && consonants.map(str::len).max() <= Some(4)
}

fn is_word(run: &str) -> bool {
    if run.bytes().all(|byte| byte.is_ascii_digit()) {
        return run.len() <= MAX_NUMBER_DIGITS;
    }
    if run.len() <= MAX_ABBREVIATION {
        return true;
    }
    if !run.chars().all(char::is_alphabetic) {
        return false;
    }
    let words = names::words(run);
    !run.is_ascii()
        || words.len() * 3 < run.len() && words.iter().all(|word| is_pronounceable(word))
}

/// Whether it is made of words and small numbers.
pub fn is_words(text: &str) -> bool {
    runs(text).all(is_word)
}

/// Whether some part of it is long, and neither a word nor a number.
pub fn looks_random(text: &str) -> bool {
    let odd = runs(text).filter(|run| !is_word(run));
    odd.map(str::len).sum::<usize>() >= MIN_RANDOM_LENGTH
}

pub fn is_small_number(text: &str) -> bool {
    text.len() <= MAX_NUMBER_DIGITS && text.parse::<f64>().is_ok()
}

pub fn is_path(text: &str) -> bool {
    let starts_like_one = ["/", "./", "../", "~/"].iter().any(|start| text.starts_with(start));
    starts_like_one && !looks_random(text) && !text.contains(['+', '='])
}

/// Whether a value of unknown meaning is harmless: a word or two, a host, a path or a list of those.
pub fn is_plain(value: &str) -> bool {
    value.split([',', ';']).all(|item| {
        let is_address = item.contains(['.', '/', ':']);
        let has_symbols = item.contains(['!', '#', '$', '%', '^', '&', '?', '\\']);
        is_path(item) || is_words(item) && !has_symbols && (is_address || runs(item).count() <= 2)
    })
}

/// Whether it is a well-known default, or a sample that is yet to be filled in.
pub fn is_sample(value: &str) -> bool {
    let is_bracketed = value.starts_with('<') && value.ends_with('>');
    let is_filler = value.chars().all(|character| "xX*.-_".contains(character));
    let has_sample_word = names::words(value).iter().any(|word| SAMPLES.contains(&word.as_str()));
    is_filler
        || DEFAULTS.contains(&value.to_ascii_lowercase().as_str())
        || (is_bracketed || has_sample_word) && is_words(value)
}

/// Whether the value is fetched from elsewhere: a variable, a command or a template.
pub fn is_reference(value: &str) -> bool {
    const BRACKETS: [(&str, &str); 6] =
        [("${", "}"), ("$(", ")"), ("{{", "}}"), ("{env:", "}"), ("%(", ")s"), ("`", "`")];
    let is_bracketed =
        BRACKETS.iter().any(|(start, end)| value.starts_with(start) && value.ends_with(end));
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        let is_one_case = name == name.to_uppercase() || name == name.to_lowercase();
        is_one_case && name.chars().all(|next| next.is_ascii_alphanumeric() || "_/.".contains(next))
    });
    (is_bracketed || is_variable) && !looks_random(value)
}
