//! Secrets known by their format. Keywords are searched first, and a rule's regex is compiled
//! only once its keyword has been seen.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use regex::bytes::Regex;
use reins_model::table;

use super::allowlist::Allowlist;
use super::assignments::{is_template, secret_assignments};
use super::keywords::{Hit, Keywords};
use super::regexes::compile;
use super::{context, passwords};

const SECRETS: &str = include_str!("../../data/secret-formats.txt");
/// Nothing shorter holds a secret in encoded form.
const MIN_ENCODED_LENGTH: usize = 24;

/// One format of secret.
pub struct SecretRule {
    pub(super) id: Cow<'static, str>,
    /// One of these must be present, in any case. With none, the regex always runs.
    pub(super) keywords: Vec<Cow<'static, str>>,
    pub(super) source: Cow<'static, str>,
    /// Which group is the secret. By default the first that matched, else the whole match.
    pub(super) group: Option<usize>,
    /// The fewest bits a character that the secret must have.
    pub(super) entropy: f64,
    /// Whether the secret must also look like a generated password.
    pub(super) is_password: bool,
    /// Whether a match is a secret whatever file it is in.
    pub(super) is_sure: bool,
    pub(super) allowlists: Vec<Arc<Allowlist>>,
    pub(super) regex: OnceLock<Option<Regex>>,
}

impl SecretRule {
    fn spans<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let regex = self.regex.get_or_init(|| compile(&self.source).ok());
        regex.iter().flat_map(|regex| regex.captures_iter(text.as_bytes())).filter_map(|captures| {
            let chosen = self.group.and_then(|group| captures.get(group));
            let secret =
                chosen.or_else(|| captures.iter().skip(1).flatten().next()).or(captures.get(0))?;
            let whole = captures.get(0)?.range();
            let mut allowlists = self.allowlists.iter();
            let is_excepted =
                allowlists.any(|list| list.covers(text.as_bytes(), whole.clone(), secret.range()));
            let value = String::from_utf8_lossy(secret.as_bytes());
            let is_real = !is_template(&value)
                && (!self.is_password || passwords::looks_generated(&value))
                && entropy(secret.as_bytes()) >= self.entropy;
            if is_real && !is_excepted { Some(secret.range()) } else { None }
        })
    }
}

fn entropy(bytes: &[u8]) -> f64 {
    let mut counts = [0u32; 256];
    for &byte in bytes {
        counts[usize::from(byte)] += 1;
    }
    let shares = counts
        .iter()
        .filter(|&&count| count > 0)
        .map(|&count| f64::from(count) / bytes.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}

/// The data file describes the forms of a row.
fn built_in_rules() -> impl Iterator<Item = SecretRule> {
    table::rows(SECRETS).map(|row| {
        let password = row.cell(2).strip_prefix("password ");
        let source = match row.cell(2).strip_prefix("near ") {
            Some(shape) => format!(
                r#"(?i:{})[\w.-]{{0,24}}["']?\s?[:= ]\s?["']?({shape})(?:$|[^\w/+-])"#,
                row.cell(1)
            )
            .into(),
            None => password.unwrap_or(row.cell(2)).into(),
        };
        let keywords = row.words(1).map(Cow::from).collect();
        SecretRule {
            id: row.class().into(),
            keywords,
            source,
            group: None,
            entropy: 0.0,
            is_password: password.is_some(),
            is_sure: password.is_none() && !row.cell(2).starts_with("near "),
            allowlists: Vec::new(),
            regex: OnceLock::new(),
        }
    })
}

/// Finds secrets by their format, or by the words before them.
pub struct Scanner {
    rules: Vec<SecretRule>,
    keywords: Keywords,
    without_keywords: Vec<usize>,
}

/// Where `text` has a secret that the built-in rules find.
pub fn known_spans(text: &str) -> Vec<Range<usize>> {
    static SCANNER: LazyLock<Scanner> = LazyLock::new(|| Scanner::new(Vec::new()));
    SCANNER.spans(text)
}

impl Scanner {
    /// With the built-in rules, and `more`.
    pub fn new(more: Vec<SecretRule>) -> Self {
        let rules: Vec<_> = built_in_rules().chain(more).collect();
        let keywords = rules
            .iter()
            .enumerate()
            .flat_map(|(index, rule)| rule.keywords.iter().map(move |word| (&**word, index)));
        let keywords = Keywords::new(keywords);
        let without_keywords =
            (0..rules.len()).filter(|&index| rules[index].keywords.is_empty()).collect();
        Self { rules, keywords, without_keywords }
    }

    fn candidates(&self, text: &str) -> impl Iterator<Item = &SecretRule> {
        let text = text.as_bytes();
        // A keyword inside a longer word is chance, and compiling its regex would cost time.
        let starts_a_word = |at: usize| at == 0 || !text[at - 1].is_ascii_alphanumeric();
        let is_short_prefix = |hit: &Hit| hit.length < 6 && text[hit.start].is_ascii_alphabetic();
        let hits = self.keywords.find(text).into_iter().filter(|hit| {
            let is_users = matches!(self.rules[hit.rule].id, Cow::Owned(_));
            is_users || !is_short_prefix(hit) || starts_a_word(hit.start)
        });
        let mut indices = Vec::from_iter(hits.map(|hit| hit.rule));
        indices.extend(&self.without_keywords);
        indices.sort_unstable();
        indices.dedup();
        indices.into_iter().map(|index| &self.rules[index])
    }

    /// Where `text` has a secret.
    pub fn spans(&self, text: &str) -> Vec<Range<usize>> {
        self.candidates(text)
            .flat_map(|rule| rule.spans(text))
            .chain(context::spans(text))
            .collect()
    }

    /// Like `spans`, by the formats alone that need no name or other context.
    pub(super) fn sure_spans<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> {
        self.candidates(text).filter(|rule| rule.is_sure).flat_map(|rule| rule.spans(text))
    }

    /// The kind of the first secret in `text`.
    pub fn first(&self, text: &str) -> Option<&str> {
        match self.candidates(text).find(|rule| rule.spans(text).next().is_some()) {
            Some(rule) => Some(&rule.id),
            None => context::spans(text).next().map(|_| "named-value"),
        }
    }

    /// Like `first`, but also sees through URL encoding, base64 and hex.
    pub fn first_in_any_encoding(&self, text: &str) -> Option<&str> {
        let unquoted = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
        self.first(&unquoted).or_else(|| {
            let pieces =
                long_runs(&unquoted).flat_map(|run| [run, run.rsplit('/').next().unwrap_or(run)]);
            pieces.filter_map(decode).find_map(|plain| self.first(&plain))
        })
    }

    /// The secrets in a file that is meant to hold some: known formats, and settings named as such.
    pub fn values_in(&self, text: &str) -> Vec<String> {
        let by_format = self.spans(text).into_iter().filter_map(|span| text.get(span));
        let key_text = if text.contains("PRIVATE KEY") { text } else { "" };
        let key_lines = key_text.lines().filter(|line| line.len() >= 40 && !line.contains(' '));
        by_format
            .chain(secret_assignments(text))
            .chain(key_lines.take(64))
            .map(str::to_owned)
            .collect()
    }
}

/// The stretches of base64's characters that are long enough to hold a secret.
fn long_runs(mut text: &str) -> impl Iterator<Item = &str> {
    let is_other =
        |byte: &u8| !matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'/'..=b'9' | b'+' | b'_' | b'-');
    std::iter::from_fn(move || {
        // Looking backwards from where a run would have to reach skips most of a text.
        let bytes = text.as_bytes();
        let mut start = 0;
        while let Some(at) =
            bytes.get(start..start + MIN_ENCODED_LENGTH)?.iter().rposition(is_other)
        {
            start += at + 1;
        }
        let length = bytes[start..].iter().position(is_other).unwrap_or(bytes.len() - start);
        let run = text.get(start..start + length)?;
        text = text.get(start + length..)?;
        Some(run)
    })
}

fn decode(run: &str) -> Option<String> {
    let base64 = || STANDARD_NO_PAD.decode(run.replace('-', "+").replace('_', "/")).ok();
    String::from_utf8(hex::decode(run).ok().or_else(base64)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fills in each `<Kn>` with n characters of kind K, from a fixed seed.
    fn example(template: &str) -> String {
        fill(template, usize::MAX)
    }

    fn fill(template: &str, max_slot_length: usize) -> String {
        let mut seed = 0x2545_f491_u32;
        let mut pieces = template.split('<');
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let (slot, rest) = piece.split_once('>').unwrap();
            let alphabet: Vec<char> = match &slot[..1] {
                "d" => ('0'..='9').collect(),
                "h" => ('0'..='9').chain('a'..='f').collect(),
                "l" => ('a'..='z').collect(),
                "U" => ('A'..='Z').chain('2'..='7').collect(),
                _ => ('a'..='z').chain('A'..='Z').chain('0'..='9').collect(),
            };
            for _ in 0..max_slot_length.min(slot[1..].parse().unwrap()) {
                seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                text.push(alphabet[(seed >> 16) as usize % alphabet.len()]);
            }
            text += rest;
        }
        text
    }

    #[test]
    fn each_rule_finds_its_example_and_not_its_counterexample() {
        let scanner = Scanner::new(Vec::new());
        assert!(scanner.rules.len() >= 150, "{}", scanner.rules.len());
        for row in table::rows(SECRETS) {
            let finds = |text: &str| {
                scanner
                    .candidates(text)
                    .any(|rule| rule.id == row.class() && rule.spans(text).next().is_some())
            };
            let good = format!("x {} y", example(row.cell(3)));
            let bad =
                if row.cell(4).is_empty() { fill(row.cell(3), 2) } else { example(row.cell(4)) };
            assert!(finds(&good), "{} misses {good}", row.class());
            assert!(!finds(&bad), "{} finds {bad}", row.class());
        }
    }

    #[test]
    fn everyday_identifiers_are_no_secrets() {
        let scanner = Scanner::new(Vec::new());
        for template in [
            "git checkout <h40>",
            "sha512-<a86>==",
            "sha256:<h64>",
            "<h8>-<h4>-<h4>-<h4>-<h12>",
            "task-runner-configuration-for-the-incremental-build",
            "https://github.com/a/b/commit/<h40>",
            "postgres://user:${PASSWORD}@localhost/db",
            "target/debug/deps/libsentry_core-<h16>.rlib",
        ] {
            assert_eq!(scanner.first_in_any_encoding(&example(template)), None, "{template}");
        }
    }

    #[test]
    fn a_random_value_is_a_secret_by_the_words_before_it() {
        let scanner = Scanner::new(Vec::new());
        for template in [
            "ACME_API_KEY=<h32>",
            "const accessToken: string = '<a24>';",
            "client_secret: <h8>-<h4>-<h4>-<h4>-<h12>",
            "os.getenv(\"ACME_TOKEN\", \"<a20>\")",
            "- name: ACME_SECRET\n  value: <a30>",
            "curl -H 'Ocp-Apim-Subscription-Key: <h32>'",
            "https://api.shodan.test/host?key=<h32>",
            "zendesk = <a40>",
            "acme_live_<h32>",
            "ACME_KEY=<h32>",
            "curl -u me:<a20> https://a.test",
            "acm_<a40>",
            "https://chat.test/hooks/<a26>",
            "NODE_AUTH_TOKEN=<h8>-<h4>-<h4>-<h4>-<h12>",
            "AZURE_STORAGE_KEY=<a44>",
            "LINE_CHANNEL_SECRET=<h32>",
            "https://api.example.com?token=<h32>",
            "app_password: <l24>",
            "acme-<a20>_<a24>",
        ] {
            assert!(scanner.first(&example(template)).is_some(), "{template}");
        }
        for template in [
            "\"key\": \"<h8>-<h4>-<h4>-<h4>-<h12>\"",
            "cache_key = <a32>",
            "token_hash: <h64>",
            "public_key = <a44>",
            "partition_key = <h32>",
            "arn:aws:cloud9:us-east-2:1:environment:<h32>",
            "a/b.py,sha256=Fl-<a40>,8161",
            "fake_api_key = <a32>",
            "{\"password\": \"Test123!@#\"}",
            "password = base64.b64decode(a1)",
            "nextPageToken=<a40>",
            "API_KEY=your-api-key-goes-here-0123",
            "token = parseAuthorizationHeaderValue2",
            "uses: github/codeql-action@<h40>",
            "\"node_modules/js-tokens\": {\n\"integrity\": \"sha512-<a86>==\"",
            "GET https://files.test/a?token=<a40>\n",
        ] {
            assert_eq!(scanner.first(&example(template)), None, "{template}");
        }
    }

    #[test]
    fn encodings_hide_nothing() {
        let scanner = Scanner::new(Vec::new());
        let token = example("ghp_<a36>");
        for encoded in
            [STANDARD_NO_PAD.encode(&token), hex::encode(&token), token.replace('_', "%5F")]
        {
            assert_eq!(
                scanner.first_in_any_encoding(&format!("https://example.test/?t={encoded}")),
                Some("github-classic")
            );
            let buried = format!("{}{encoded}é", "añ b ".repeat(1 << 16));
            assert_eq!(scanner.first_in_any_encoding(&buried), Some("github-classic"));
        }
    }
}
