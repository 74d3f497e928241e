//! What a setting's name says about its value.

use std::path::Path;
use std::sync::LazyLock;

use reins_model::{table, wildcard};

pub const WORDS: &str = include_str!("../data/words.txt");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// As in `DB_PASSWORD`.
    Secret,
    /// As in `SORT_KEY` or `STRIPE_KEY`.
    Maybe,
    Unknown,
    /// As in `DB_HOST` or `TOKEN_FILE`.
    About,
    /// As in `NEXT_PUBLIC_KEY`.
    Public,
}

struct Vocabulary {
    secret: Vec<&'static str>,
    plain: Vec<&'static str>,
    short: Vec<&'static str>,
    maybe: Vec<&'static str>,
    of_key: Vec<&'static str>,
    public: Vec<&'static str>,
    about: Vec<&'static str>,
    likely: Vec<&'static str>,
    never: Vec<&'static str>,
}

static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| Vocabulary {
    secret: table::list(WORDS, "secret"),
    plain: table::list(WORDS, "plain"),
    short: table::list(WORDS, "short"),
    maybe: table::list(WORDS, "maybe"),
    of_key: table::list(WORDS, "of-key"),
    public: table::list(WORDS, "public"),
    about: table::list(WORDS, "about"),
    likely: table::list(WORDS, "likely"),
    never: table::list(WORDS, "never"),
});

/// The words of a name in any style, in lower case and without digits.
pub fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut follows_lower_case = false;
    for character in name.chars() {
        if !character.is_alphabetic() || character.is_uppercase() && follows_lower_case {
            words.push(String::new());
        }
        if character.is_alphabetic()
            && let Some(word) = words.last_mut()
        {
            word.push(character.to_ascii_lowercase());
        }
        follows_lower_case = character.is_lowercase();
    }
    words.retain(|word| !word.is_empty());
    words
}

pub fn naming(name: &str) -> Naming {
    let vocabulary = &*VOCABULARY;
    let words = words(name);
    let has_any = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    let ends_like_secret = |word: &String| {
        vocabulary.secret.iter().any(|ending| word.ends_with(ending))
            && !vocabulary.plain.contains(&word.as_str())
    };
    let is_secret_key =
        |pair: &[String]| pair[1] == "key" && vocabulary.of_key.contains(&pair[0].as_str());

    if name == "PWD" || words.last().is_some_and(|last| vocabulary.about.contains(&last.as_str())) {
        Naming::About
    } else if has_any(&vocabulary.public) && !has_any(&["secret", "password"]) {
        Naming::Public
    } else if name == "_auth"
        || words.iter().any(ends_like_secret)
        || has_any(&vocabulary.short)
        || words.windows(2).any(is_secret_key)
    {
        Naming::Secret
    } else if has_any(&vocabulary.maybe) {
        Naming::Maybe
    } else {
        Naming::Unknown
    }
}

/// Whether a setting of this name surely holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    naming(name) == Naming::Secret
}

/// Whether `path` ends in one of `endings`. The last name of each may start or end with `*`, and then matches in any case.
pub fn has_ending(path: &Path, endings: &str) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    endings.split_whitespace().any(|ending| match ending.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => path.ends_with(ending),
    })
}

/// Whether a variable or setting of this name should be kept from a run. This takes less certainty
/// than [`is_secret_name`].
pub fn is_likely_secret_name(name: &str) -> bool {
    let is_likely = is_secret_name(name) || is_among(&VOCABULARY.likely, name);
    is_likely && !is_public_variable(name)
}

/// Whether a variable of this name is harmless, whatever it holds.
pub fn is_public_variable(name: &str) -> bool {
    is_among(&VOCABULARY.never, name)
}

fn is_among(patterns: &[&str], name: &str) -> bool {
    let name = name.to_ascii_uppercase().replace(['-', '.'], "_");
    patterns.iter().any(|pattern| wildcard(pattern, &name))
}
