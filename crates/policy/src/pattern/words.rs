//! Patterns over a command's words.

use reins_model::wildcard;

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
    fn a_final_star_matches_any_rest_or_none() {
        let pattern = WordsPattern::parse("terraform apply *").unwrap();
        assert!(pattern.matches("terraform", &["apply"]));
        assert!(pattern.matches("terraform", &["apply", "a", "b"]));
        assert!(!pattern.matches("terraform", &["plan", "apply"]));
        assert!(!WordsPattern::parse("make").unwrap().matches("make", &["install"]));
    }
}
