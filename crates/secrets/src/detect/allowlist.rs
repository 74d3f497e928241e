//! What a rule in gitleaks's format finds that is nevertheless no secret.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::Regex;

use super::regexes::compile;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Any,
    All,
}

/// What an allowlist's regexes are tried on.
#[derive(Clone, Copy)]
pub enum Target {
    Secret,
    Match,
    Line,
}

pub struct Allowlist {
    pub condition: Condition,
    pub target: Target,
    /// Whether it names paths or commits. A command line or a request has neither.
    pub names_places: bool,
    pub sources: Vec<String>,
    /// In lower case.
    pub stopwords: Vec<String>,
    pub regexes: OnceLock<Vec<Regex>>,
}

impl Allowlist {
    /// `whole` is where the rule matched in `text`, and `secret` the part of that which is the secret.
    pub fn covers(&self, text: &[u8], whole: Range<usize>, secret: Range<usize>) -> bool {
        let mut outcomes = Vec::new();
        if self.names_places {
            outcomes.push(false);
        }
        if !self.sources.is_empty() {
            let target = match self.target {
                Target::Secret => &text[secret.clone()],
                Target::Match => &text[whole],
                Target::Line => lines_around(text, whole),
            };
            outcomes.push(self.regexes().iter().any(|regex| regex.is_match(target)));
        }
        if !self.stopwords.is_empty() {
            let secret = String::from_utf8_lossy(&text[secret]).to_lowercase();
            outcomes.push(self.stopwords.iter().any(|word| secret.contains(word)));
        }
        outcomes.contains(&true) && (self.condition == Condition::Any || !outcomes.contains(&false))
    }

    fn regexes(&self) -> &[Regex] {
        self.regexes
            .get_or_init(|| self.sources.iter().filter_map(|source| compile(source).ok()).collect())
    }
}

fn lines_around(text: &[u8], span: Range<usize>) -> &[u8] {
    let start = text[..span.start].iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
    let last = span.end.saturating_sub(1).max(span.start);
    let length = text[last..].iter().position(|&byte| byte == b'\n');
    &text[start..length.map_or(text.len(), |length| last + length)]
}
