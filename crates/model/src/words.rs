//! Quoting and wildcards for the words of a command.

/// A command line that a shell would split into these words.
pub fn join_words(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |word: &str| {
        let is_plain =
            |character: char| character.is_alphanumeric() || "%+,-./:=@_^".contains(character);
        if !word.is_empty() && word.chars().all(is_plain) {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Whether `text` matches `pattern`, in which `*` is any run, `?` any byte, and `\` quotes.
pub fn wildcard(pattern: impl AsRef<[u8]>, text: impl AsRef<[u8]>) -> bool {
    let mut pattern = pattern.as_ref();
    let mut text = text.as_ref();
    // Where to go on from if the latest `*` must take one more byte.
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        (pattern, text) = match (pattern, text) {
            ([], []) | ([b'*'], _) => return true,
            ([b'*', rest @ ..], _) => *retry.insert((rest, text)),
            ([b'\\', wanted, rest @ ..], [byte, tail @ ..]) if wanted == byte => (rest, tail),
            ([b'?', rest @ ..], [_, tail @ ..]) => (rest, tail),
            ([wanted, rest @ ..], [byte, tail @ ..]) if wanted == byte && *byte != b'\\' => {
                (rest, tail)
            }
            _ => match retry {
                Some((rest, [_, tail @ ..])) => *retry.insert((rest, tail)),
                _ => return false,
            },
        };
    }
}

/// A wildcard pattern that matches only `word`.
pub fn escape_word(word: &str) -> String {
    word.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards() {
        for (pattern, text, expected) in [
            ("*.pem", "a.b.pem", true),
            ("*.pem", "a.pem.bak", false),
            ("a*b*c", "a-b-b-c", true),
            ("a?", "a", false),
            ("", "", true),
            (r"a\*", "a*", true),
            (r"a\*", "ab", false),
            (r"a\*", r"a\b", false),
        ] {
            assert_eq!(wildcard(pattern, text), expected, "{pattern} on {text}");
        }
        assert!(wildcard(escape_word(r"\*?x"), r"\*?x"));
    }
}
