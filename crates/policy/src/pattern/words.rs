//! Wildcards within a word, and patterns over a command's words.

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

/// A program's base name and its arguments, by position.
#[derive(Clone, Debug)]
pub struct WordsPattern {
    words: Vec<String>,
    any_rest: bool,
}

impl WordsPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut words = shlex::split(text).ok_or("a quote is not closed")?;
        let any_rest = words.pop_if(|last| last == "*").is_some();
        if let Some(program) = words.first_mut() {
            *program = program.rsplit('/').next().unwrap_or_default().to_owned();
        }
        Ok(Self { words, any_rest })
    }

    pub fn matches(&self, program: &str, arguments: &[impl AsRef<str>]) -> bool {
        let Some((name, wanted)) = self.words.split_first() else { return self.any_rest };
        let fits =
            arguments.len() == wanted.len() || self.any_rest && arguments.len() > wanted.len();
        fits && wildcard(name, program)
            && wanted.iter().zip(arguments).all(|(wanted, word)| wildcard(wanted, word.as_ref()))
    }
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

    #[test]
    fn a_final_star_matches_any_rest_or_none() {
        let pattern = WordsPattern::parse("terraform apply *").unwrap();
        assert!(pattern.matches("terraform", &["apply"]));
        assert!(pattern.matches("terraform", &["apply", "a", "b"]));
        assert!(!pattern.matches("terraform", &["plan", "apply"]));
        assert!(!WordsPattern::parse("make").unwrap().matches("make", &["install"]));
    }
}
