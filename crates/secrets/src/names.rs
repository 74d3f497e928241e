//! What a setting's name says about its value.

use std::sync::LazyLock;

use crate::table;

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
}

static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| Vocabulary {
    secret: table::words(WORDS, "secret"),
    plain: table::words(WORDS, "plain"),
    short: table::words(WORDS, "short"),
    maybe: table::words(WORDS, "maybe"),
    of_key: table::words(WORDS, "of-key"),
    public: table::words(WORDS, "public"),
    about: table::words(WORDS, "about"),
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
