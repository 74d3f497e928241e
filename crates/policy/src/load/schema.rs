//! The keys of a policy file, and the settings that the layers add up to.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::Error;
use crate::filters::filter_names;
use crate::pattern::Anchors;
use crate::rule::Rule;
use crate::{Hosts, Kind, RuleText, Verdict};

/// The keys that do not judge.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The folder that the run may change freely.
    pub workspace: Option<PathBuf>,
    /// The write throttle.
    pub max_writes_per_minute: Option<NonZeroU32>,
    /// The byte throttle.
    pub max_bytes_per_minute: Option<Size>,
    /// Where each write to the workspace gets a line.
    pub log_file: Option<PathBuf>,
    /// Log everything and throttle nothing.
    pub audit_mode: bool,
    /// The disk guard's floor, if not the default. 0 turns the guard off.
    pub min_free_space: Option<Size>,
    /// Commit writes to `refs/reins/RUN`.
    pub git_commit: bool,
    /// Refuse to start where the kernel lacks a protection.
    pub require_protections: bool,
    /// The most that one run saves for undo.
    pub max_saved_size: Size,
    /// How long saved contents are kept.
    pub keep_saved_days: u32,
    /// Where else records go.
    pub export: Vec<String>,
    /// A shell command that is given each question.
    pub notify_command: Option<String>,
    /// Variables to pass on, though they hold secrets.
    pub env: Vec<String>,
    /// The files of request rules.
    pub request_rules: Vec<PathBuf>,
    /// Variables whose values are put into requests to these hosts, and never given to the run.
    pub credentials: Vec<(String, Hosts)>,
    pub(crate) tunnel: Vec<Hosts>,
    pub(crate) thresholds: Thresholds,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            workspace: None,
            max_writes_per_minute: None,
            max_bytes_per_minute: None,
            log_file: None,
            audit_mode: false,
            min_free_space: None,
            git_commit: false,
            require_protections: false,
            max_saved_size: Size(5 << 30),
            keep_saved_days: 14,
            export: Vec::new(),
            notify_command: None,
            env: Vec::new(),
            request_rules: Vec::new(),
            credentials: Vec::new(),
            tunnel: Vec::new(),
            thresholds: Thresholds { ask: 3.0, deny: 8.0 },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Thresholds {
    pub ask: f64,
    deny: f64,
}

impl Thresholds {
    pub fn verdict(self, score: f64) -> Verdict {
        match score {
            _ if score > self.deny => Verdict::Deny,
            _ if score >= self.ask => Verdict::Ask,
            _ => Verdict::Allow,
        }
    }
}

/// A number of bytes, written as `4096`, `200MB` or `1.5GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Scalar")]
pub struct Size(pub u64);

#[derive(Deserialize)]
#[serde(untagged)]
enum Scalar {
    Switch(bool),
    Number(f64),
    Text(String),
}

impl TryFrom<Scalar> for Size {
    type Error = String;

    fn try_from(scalar: Scalar) -> Result<Self, String> {
        match scalar {
            Scalar::Switch(switch) => switch.to_string().parse(),
            Scalar::Number(number) => number.to_string().parse(),
            Scalar::Text(text) => text.parse(),
        }
    }
}

impl std::str::FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = unit.to_ascii_lowercase();
        let scale = ["", "k", "m", "g", "t"].iter().zip(0..).find_map(|(prefix, power)| match unit
            .strip_prefix(
            prefix,
        )? {
            "b" => Some(1000f64.powi(power)),
            "" | "ib" => Some(1024f64.powi(power)),
            _ => None,
        });
        let size = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).zip(scale);
        size.map(|(number, scale)| Self((number * scale) as u64))
            .ok_or_else(|| format!("`{text}` is not a size such as 200MiB"))
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.0.max(1).ilog2() / 10).min(4) {
            0 => write!(out, "{} bytes", self.0),
            power => write!(
                out,
                "{:.1} {}iB",
                self.0 as f64 / 1024f64.powi(power as i32),
                b" KMGT"[power as usize] as char
            ),
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Scalar")]
struct Weight(f64);

impl TryFrom<Scalar> for Weight {
    type Error = &'static str;

    fn try_from(scalar: Scalar) -> Result<Self, Self::Error> {
        match scalar {
            Scalar::Switch(on) => Ok(Self(f64::from(u8::from(on)))),
            Scalar::Text(text) if text == "on" || text == "off" => {
                Self::try_from(Scalar::Switch(text == "on"))
            }
            Scalar::Number(weight) if (0.0..=100.0).contains(&weight) => Ok(Self(weight)),
            _ => Err("expected on, off or a weight from 0 to 100"),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct FilterName(String);

impl TryFrom<String> for FilterName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let known: Vec<_> = filter_names().map(|(_, name)| name).collect();
        match known.contains(&name.as_str()) {
            true => Ok(Self(name)),
            false => Err(format!("unknown field `{name}`, expected one of {}", known.join(", "))),
        }
    }
}

/// One policy file.
pub struct Layer {
    pub path: PathBuf,
    pub keys: Keys,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Keys {
    pub workspace_path: Option<PathBuf>,
    max_writes_per_minute: Option<NonZeroU32>,
    max_bytes_per_minute: Option<Size>,
    log_file: Option<PathBuf>,
    audit_mode: Option<bool>,
    min_free_space: Option<Size>,
    git_commit: Option<bool>,
    require_protections: Option<bool>,
    max_saved_size: Option<Size>,
    keep_saved_days: Option<u32>,
    export: Option<Vec<String>>,
    notify_command: Option<String>,
    env: Option<Vec<String>>,
    thresholds: Option<ThresholdKeys>,
    filters: Option<BTreeMap<FilterName, Weight>>,
    secret_rules: Option<Vec<PathBuf>>,
    request_rules: Option<Vec<PathBuf>>,
    tunnel: Option<Hosts>,
    credentials: Option<Vec<CredentialKeys>>,
    rules: Option<Vec<Spanned<RuleKeys>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CredentialKeys {
    env: String,
    hosts: Hosts,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ThresholdKeys {
    ask: Option<f64>,
    deny: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleKeys {
    allow: Option<SubjectKeys>,
    ask: Option<SubjectKeys>,
    deny: Option<SubjectKeys>,
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SubjectKeys {
    read: Option<String>,
    write: Option<String>,
    exec: Option<String>,
    connect: Option<String>,
    listen: Option<String>,
    program: Option<String>,
}

fn only<K, V, const N: usize>(choices: [(K, &Option<V>); N]) -> Option<(K, &V)> {
    let mut given = choices.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    given.next().filter(|_| given.next().is_none())
}

impl RuleKeys {
    /// Its verdict, what it covers, and the program that it is limited to.
    pub fn parts(&self) -> Result<(Verdict, RuleText, Option<String>), String> {
        let verdicts =
            [(Verdict::Allow, &self.allow), (Verdict::Ask, &self.ask), (Verdict::Deny, &self.deny)];
        let (verdict, subject) =
            only(verdicts).ok_or("a rule needs exactly one of allow, ask and deny")?;
        let SubjectKeys { read, write, exec, connect, listen, program } = subject;
        let kinds = [
            (Kind::Read, read),
            (Kind::Write, write),
            (Kind::Exec, exec),
            (Kind::Connect, connect),
            (Kind::Listen, listen),
        ];
        let (kind, pattern) = only(kinds)
            .ok_or("a rule needs exactly one of read, write, exec, connect and listen")?;
        Ok((verdict, RuleText { kind, pattern: pattern.clone() }, program.clone()))
    }
}

impl Layer {
    /// A file that the policy names, relative to the policy.
    fn file(&self, path: &Path, home: &Path) -> PathBuf {
        Anchors { home: home.to_owned(), base: self.path.parent().unwrap_or(home).to_owned() }
            .expand(path)
    }

    pub fn workspace(&self, home: &Path) -> Option<PathBuf> {
        self.keys.workspace_path.as_deref().map(|path| self.file(path, home))
    }

    pub fn secret_rule_files(&self, home: &Path) -> Vec<PathBuf> {
        self.keys.secret_rules.iter().flatten().map(|path| self.file(path, home)).collect()
    }

    pub fn weight(&self, filter: &str) -> Option<f64> {
        self.keys.filters.as_ref()?.get(&FilterName(filter.to_owned())).map(|weight| weight.0)
    }

    pub fn rules(&self, anchors: &Anchors) -> Result<Vec<Rule>, Error> {
        let compile = |keys: &RuleKeys| {
            let (verdict, text, program) = keys.parts()?;
            let mut rule = Rule::new(verdict, text, anchors)?;
            (rule.program, rule.reason) = (program, keys.reason.clone());
            Ok(rule)
        };
        let located = |keys: &Spanned<RuleKeys>| {
            compile(&keys.value).map_err(|cause: String| {
                Error(format!("{}:{}: rules: {cause}", self.path.display(), keys.referenced.line()))
            })
        };
        self.keys.rules.iter().flatten().map(located).collect()
    }

    pub fn apply(self, settings: &mut Settings, home: &Path) -> Result<(), Error> {
        let log_file = self.keys.log_file.as_deref().map(|path| self.file(path, home));
        let request_rules =
            self.keys.request_rules.iter().flatten().map(|path| self.file(path, home)).collect();
        let (keys, old) = (self.keys, settings.clone());
        let thresholds = keys.thresholds.unwrap_or_default();
        *settings = Settings {
            workspace: old.workspace,
            max_writes_per_minute: keys.max_writes_per_minute.or(old.max_writes_per_minute),
            max_bytes_per_minute: keys.max_bytes_per_minute.or(old.max_bytes_per_minute),
            log_file: log_file.or(old.log_file),
            audit_mode: keys.audit_mode.unwrap_or(old.audit_mode),
            min_free_space: keys.min_free_space.or(old.min_free_space),
            git_commit: keys.git_commit.unwrap_or(old.git_commit),
            require_protections: keys.require_protections.unwrap_or(old.require_protections),
            max_saved_size: keys.max_saved_size.unwrap_or(old.max_saved_size),
            keep_saved_days: keys.keep_saved_days.unwrap_or(old.keep_saved_days),
            export: [old.export, keys.export.unwrap_or_default()].concat(),
            notify_command: keys.notify_command.or(old.notify_command),
            env: [old.env, keys.env.unwrap_or_default()].concat(),
            request_rules: [old.request_rules, request_rules].concat(),
            credentials: old
                .credentials
                .into_iter()
                .chain(keys.credentials.into_iter().flatten().map(|keys| (keys.env, keys.hosts)))
                .collect(),
            tunnel: old.tunnel.into_iter().chain(keys.tunnel).collect(),
            thresholds: Thresholds {
                ask: thresholds.ask.unwrap_or(old.thresholds.ask),
                deny: thresholds.deny.unwrap_or(old.thresholds.deny),
            },
        };
        let Thresholds { ask, deny } = settings.thresholds;
        let problem = match settings.max_bytes_per_minute {
            Some(Size(0)) => "max_bytes_per_minute: must be more than 0",
            _ if !(ask > 0.0 && ask <= deny) => {
                "thresholds: ask must be more than 0 and at most deny"
            }
            _ => return Ok(()),
        };
        Err(Error::in_file(&self.path, problem))
    }
}
