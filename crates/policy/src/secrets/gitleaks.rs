//! Rule files in the format of gitleaks.

use std::sync::OnceLock;

use serde::Deserialize;

use super::scanner::{SecretRule, compile};

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    id: String,
    regex: Option<String>,
    #[serde(default)]
    keywords: Vec<String>,
    secret_group: Option<usize>,
    #[serde(default)]
    entropy: f64,
    allowlist: Option<Allowlist>,
    #[serde(default)]
    allowlists: Vec<Allowlist>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Allowlist {
    regexes: Vec<String>,
    stopwords: Vec<String>,
}

/// Rules that match only on a file's path are left out: there is no path in a command line.
pub fn parse(text: &str) -> Result<Vec<SecretRule>, String> {
    let file: File = toml::from_str(text).map_err(|error| {
        let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        format!("line {line}: {}", error.message())
    })?;
    file.rules.into_iter().filter(|rule| rule.regex.is_some()).map(convert).collect()
}

fn convert(rule: Rule) -> Result<SecretRule, String> {
    let source = rule.regex.unwrap_or_default();
    let bad = |cause: &dyn std::fmt::Display| {
        format!("rule `{}`: {}", rule.id, cause.to_string().lines().last().unwrap_or_default())
    };
    // Parsing is cheap, and compiling can wait for the keyword.
    regex_syntax::ast::parse::Parser::new().parse(&source).map_err(|cause| bad(&cause))?;
    let lists = rule.allowlists.into_iter().chain(rule.allowlist);
    let exceptions = lists.flat_map(|list| {
        let words: Vec<_> = list.stopwords.iter().map(|word| regex::escape(word)).collect();
        list.regexes
            .into_iter()
            .chain((!words.is_empty()).then(|| format!("(?i){}", words.join("|"))))
    });
    let exceptions = exceptions
        .map(|source| compile(&source))
        .collect::<Result<_, _>>()
        .map_err(|cause| bad(&cause))?;
    Ok(SecretRule {
        id: rule.id.into(),
        keywords: rule
            .keywords
            .into_iter()
            .filter(|word| !word.is_empty())
            .map(Into::into)
            .collect(),
        source: source.into(),
        group: rule.secret_group,
        entropy: rule.entropy,
        exceptions,
        regex: OnceLock::new(),
    })
}
