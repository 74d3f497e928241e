//! Tells a generated password from one that a person made up for a test.

use std::sync::LazyLock;

use reins_model::table;

use super::context::CONTEXT;

const MIN_LENGTH: usize = 8;
const MIN_CHANGES: usize = 4;

static COMMON: LazyLock<Vec<&str>> = LazyLock::new(|| table::list(CONTEXT, "common"));

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Lower,
    Upper,
    Digit,
    Symbol,
}

fn class_of(byte: u8) -> Class {
    match byte {
        b'a'..=b'z' => Class::Lower,
        b'A'..=b'Z' => Class::Upper,
        b'0'..=b'9' => Class::Digit,
        _ => Class::Symbol,
    }
}

/// Whether it keeps changing between kinds of character, and is no code and no disguised word.
pub fn looks_generated(value: &str) -> bool {
    let is_code = ["::", "->", "${", "{{", "()", "\\"].iter().any(|sign| value.contains(sign))
        || value.ends_with([')', ']', '(', '{']);
    if value.len() < MIN_LENGTH || !value.is_ascii() || is_code || has_common_word(value) {
        return false;
    }
    let mut changes = 0;
    for part in value.as_bytes().split(|byte| b"_-./".contains(byte)) {
        let pairs = part.windows(2).map(|pair| (class_of(pair[0]), class_of(pair[1])));
        let starts_word = |pair: &(Class, Class)| *pair == (Class::Upper, Class::Lower);
        changes += pairs.filter(|pair| pair.0 != pair.1 && !starts_word(pair)).count();
    }
    value.contains(|next: char| next.is_ascii_digit())
        && changes >= MIN_CHANGES
        && changes * 3 >= value.len()
}

/// Also finds the likes of `P@ssw0rd`.
fn has_common_word(value: &str) -> bool {
    let letter = |character: char| match character {
        '0' => 'o',
        '1' | '!' => 'i',
        '3' => 'e',
        '4' | '@' => 'a',
        '5' | '$' => 's',
        '7' => 't',
        other => other.to_ascii_lowercase(),
    };
    let plain: String = value.chars().map(letter).collect();
    COMMON.iter().any(|word| plain.contains(word))
}
