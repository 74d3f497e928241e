//! Rule files in the format of gitleaks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::{Table, Value};

use super::allowlist::{Allowlist, Condition, Target};
use super::go_regex;
use super::scanner::SecretRule;

/// gitleaks itself follows two.
const MAX_EXTENDS: usize = 8;
/// Keys that only describe.
const DESCRIPTIVE_KEYS: [&str; 4] = ["title", "description", "tags", "minversion"];

/// Reads a file as text. An error names the file.
pub type ReadText<'a> = &'a dyn Fn(&Path) -> Result<String, String>;

/// What a file and those that it extends come to.
#[derive(Default)]
pub struct Loaded {
    /// Their rules.
    pub rules: Vec<SecretRule>,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
    /// What they hold that reins does not apply, each as a phrase.
    unsupported: BTreeSet<String>,
}

type UnknownKeys = BTreeMap<String, IgnoredAny>;

/// gitleaks ignores the case of keys, so they are read in lower case.
#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    extend: Extend,
    rules: Vec<Rule>,
    allowlist: Option<AllowlistText>,
    allowlists: Vec<AllowlistText>,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extend {
    path: Option<PathBuf>,
    usedefault: bool,
    disabledrules: Vec<String>,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rule {
    id: String,
    regex: Option<String>,
    path: Option<String>,
    keywords: Vec<String>,
    secretgroup: Option<usize>,
    entropy: Option<f64>,
    skipreport: bool,
    allowlist: Option<AllowlistText>,
    allowlists: Vec<AllowlistText>,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AllowlistText {
    condition: String,
    regextarget: String,
    regexes: Vec<String>,
    stopwords: Vec<String>,
    paths: Vec<String>,
    commits: Vec<String>,
    /// For a global one: the rules that it is for, if not all.
    targetrules: Vec<String>,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

/// Reads a file of rules in gitleaks's format. An error names the file that it is in.
pub fn load(path: &Path, read: ReadText<'_>) -> Result<Loaded, String> {
    let mut loaded = Loaded::default();
    let file = loaded.read_with_bases(path, read)?;
    loaded.add_rules(file).map_err(|cause| format!("{}: {cause}", path.display()))?;
    Ok(loaded)
}

impl Loaded {
    /// A line for the user, if anything is not applied.
    pub fn notice(&self) -> Option<String> {
        let file = self.files.first()?.display();
        let ignored = Vec::from_iter(self.unsupported.iter().cloned()).join("; ");
        if ignored.is_empty() { None } else { Some(format!("{file}: reins ignores {ignored}")) }
    }

    fn read_with_bases(&mut self, path: &Path, read: ReadText<'_>) -> Result<File, String> {
        if self.files.len() > MAX_EXTENDS {
            return Err(format!(
                "{}: `extend` goes round in a circle, or too deep",
                path.display()
            ));
        }
        self.files.push(path.to_owned());
        let mut file =
            parse(&read(path)?).map_err(|cause| format!("{}: {cause}", path.display()))?;
        self.note_unknown(&file.unknown);
        self.note_unknown(&file.extend.unknown);
        if file.extend.usedefault {
            self.unsupported.insert("`useDefault` (its own formats apply instead)".into());
        }
        file.allowlists.extend(file.allowlist.take());
        for rule in &mut file.rules {
            self.note_unknown(&rule.unknown);
            rule.allowlists.extend(rule.allowlist.take());
        }
        let Some(base_path) = &file.extend.path else { return Ok(file) };
        // gitleaks looks in the current directory, which for it is usually the file's.
        let beside = path.with_file_name("").join(base_path);
        let base_path = if beside.exists() || !base_path.exists() { &beside } else { base_path };
        let mut base = self.read_with_bases(base_path, read)?;
        base.rules.retain(|rule| !file.extend.disabledrules.contains(&rule.id));
        base.allowlists.extend(file.allowlists);
        for rule in file.rules {
            match base.rules.iter_mut().find(|known| known.id == rule.id) {
                Some(known) => known.amend(rule),
                None => base.rules.push(rule),
            }
        }
        Ok(base)
    }

    fn add_rules(&mut self, file: File) -> Result<(), String> {
        let mut global = Vec::new();
        for list in &file.allowlists {
            global.push((
                &list.targetrules,
                self.allowlist(list).map_err(|cause| format!("allowlist: {cause}"))?,
            ));
        }
        for rule in file.rules {
            if rule.path.is_some() {
                self.unsupported.insert("`path` in rules".into());
            } else if rule.regex.is_none() {
                self.unsupported.insert(format!("rule `{}`, which has no `regex`", rule.id));
            }
            // A rule with `skipReport` only serves another's `required`.
            let (Some(regex), false) = (&rule.regex, rule.skipreport) else { continue };
            let in_rule = |cause| format!("rule `{}`: {cause}", rule.id);
            let applies = |targets: &[String]| targets.is_empty() || targets.contains(&rule.id);
            let mut allowlists: Vec<_> = global
                .iter()
                .filter(|(targets, _)| applies(targets))
                .map(|(_, list)| list.clone())
                .collect();
            for list in &rule.allowlists {
                allowlists.push(self.allowlist(list).map_err(in_rule)?);
            }
            self.rules.push(SecretRule {
                is_password: false,
                is_sure: false,
                source: go_regex::translate(regex).map_err(in_rule)?.into(),
                keywords: rule
                    .keywords
                    .into_iter()
                    .filter(|word| !word.is_empty())
                    .map(Into::into)
                    .collect(),
                group: rule.secretgroup.filter(|group| *group > 0),
                entropy: rule.entropy.unwrap_or(0.0),
                allowlists,
                id: rule.id.into(),
                regex: OnceLock::new(),
            });
        }
        Ok(())
    }

    fn allowlist(&mut self, text: &AllowlistText) -> Result<Arc<Allowlist>, String> {
        self.note_unknown(&text.unknown);
        let names_places = !text.paths.is_empty() || !text.commits.is_empty();
        if names_places {
            self.unsupported.insert("`paths` and `commits` in allowlists".into());
        }
        let condition = match text.condition.to_ascii_uppercase().as_str() {
            "" | "OR" | "||" => Condition::Any,
            "AND" | "&&" => Condition::All,
            other => return Err(format!("`condition` is AND or OR, not `{other}`")),
        };
        let target = match text.regextarget.as_str() {
            "" | "secret" => Target::Secret,
            "match" => Target::Match,
            "line" => Target::Line,
            other => return Err(format!("`regexTarget` is secret, match or line, not `{other}`")),
        };
        Ok(Arc::new(Allowlist {
            condition,
            target,
            names_places,
            sources: text
                .regexes
                .iter()
                .map(|regex| go_regex::translate(regex))
                .collect::<Result<_, _>>()?,
            stopwords: text.stopwords.iter().map(|word| word.to_lowercase()).collect(),
            regexes: OnceLock::new(),
        }))
    }

    fn note_unknown(&mut self, keys: &UnknownKeys) {
        let unknown = keys.keys().filter(|key| !DESCRIPTIVE_KEYS.contains(&key.as_str()));
        self.unsupported.extend(unknown.map(|key| format!("the key `{key}`")));
    }
}

impl Rule {
    /// A file's rule with the id of one that it extends changes that one.
    fn amend(&mut self, later: Self) {
        self.regex = later.regex.or(self.regex.take());
        self.path = later.path.or(self.path.take());
        self.secretgroup = later.secretgroup.or(self.secretgroup);
        self.entropy = later.entropy.or(self.entropy);
        self.keywords.extend(later.keywords);
        self.allowlists.extend(later.allowlists);
    }
}

fn parse(text: &str) -> Result<File, String> {
    let table: Table = toml::from_str(text).map_err(|error| {
        let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        format!("line {line}: {}", error.message())
    })?;
    let file = File::deserialize(with_lower_case_keys(table.into()));
    let file = file.map_err(|error| error.to_string().trim().replace('\n', " "))?;
    match file.rules.iter().position(|rule| rule.id.is_empty()) {
        Some(index) => Err(format!("rule number {} has no `id`", index + 1)),
        None => Ok(file),
    }
}

fn with_lower_case_keys(value: Value) -> Value {
    match value {
        Value::Array(items) => Value::Array(items.into_iter().map(with_lower_case_keys).collect()),
        Value::Table(table) => {
            let lowered = table
                .into_iter()
                .map(|(key, value)| (key.to_lowercase(), with_lower_case_keys(value)));
            Value::Table(lowered.collect())
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scanner;

    const BASE: &str = "[[rules]]\nid = 'acme'\nregex = 'key=(acme_[a-z0-9]{10})'\n";
    const LINE: &str = "first\nuse key=acme_k3j9d8s7q2 # fixture\nlast";

    /// Loads `text` with `BASE` beside it as base.toml.
    fn load_text(text: &str) -> Result<Loaded, String> {
        let read =
            |path: &Path| Ok(if path.ends_with("base.toml") { BASE } else { text }.to_owned());
        load("/rules/own.toml".as_ref(), &read)
    }

    #[test]
    fn extensions_and_allowlists_mean_what_they_do_in_gitleaks() {
        for (rest, is_found) in [
            ("", true),
            ("disabledRules = ['acme']", false),
            ("[[rules]]\nid = 'acme'\nentropy = 5", false),
            ("[[rules]]\nid = 'acme'\n[rules.allowlist]\nStopWords = ['K3J']", false),
            ("[allowlist]\nregexes = ['^acme_k']", false),
            ("[[allowlists]]\nregexes = ['^key=']", true),
            ("[[allowlists]]\nregexes = ['^key=']\nregexTarget = 'match'", false),
            ("[[allowlists]]\nregexes = ['^use.*fixture$']\nregexTarget = 'line'", false),
            ("[[allowlists]]\nregexes = ['acme']\ntargetRules = ['other']", true),
            ("[[allowlists]]\nregexes = ['acme']\npaths = ['test']", false),
            ("[[allowlists]]\nregexes = ['acme']\npaths = ['test']\ncondition = 'AND'", true),
            ("[[allowlists]]\nregexes = ['acme']\nstopwords = ['no']\ncondition = 'AND'", true),
            ("[[allowlists]]\nregexes = ['acme']\nstopwords = ['k3']\ncondition = 'and'", false),
        ] {
            let loaded = load_text(&format!("[extend]\npath = 'base.toml'\n{rest}")).unwrap();
            assert_eq!(Scanner::new(loaded.rules).first(LINE) == Some("acme"), is_found, "{rest}");
        }
    }

    #[test]
    fn what_is_not_supported_is_named() {
        for (text, expected) in [
            ("[[rule]]\nid = 'a'", "the key `rule`"),
            ("[extend]\nurl = 'https://example.test/'", "the key `url`"),
            ("[extend]\nuseDefault = true", "`useDefault`"),
            (
                "[[rules]]\nid = 'a'\nregex = 'a'\n[[rules.required]]\nid = 'b'",
                "the key `required`",
            ),
            ("[[rules]]\nid = 'a'\npath = 'a'", "`path` in rules"),
            ("[[rules]]\nid = 'a'", "rule `a`, which has no `regex`"),
        ] {
            let unsupported = Vec::from_iter(load_text(text).unwrap().unsupported);
            assert!(
                unsupported.len() == 1 && unsupported[0].starts_with(expected),
                "{unsupported:?}"
            );
        }
    }

    #[test]
    fn an_error_names_its_cause() {
        for (text, expected) in [
            ("\n[[rules]\n", "line 2"),
            ("[[rules]]\nregex = 'a'", "rule number 1 has no `id`"),
            ("[[rules]]\nid = 'a'\nregex = '(a'", "rule `a`: unclosed group"),
            ("[[rules]]\nid = 'a'\nkeywords = 1", "keywords"),
            ("[extend]\npath = 'own.toml'", "circle"),
        ] {
            let error = load_text(text).err().unwrap();
            assert!(error.starts_with("/rules/own.toml: ") && error.contains(expected), "{error}");
        }
    }
}
