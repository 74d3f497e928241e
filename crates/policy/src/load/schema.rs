//! The keys of a policy file, and the settings that the layers add up to.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use reins_model::{Kind, Role, Rule, Verdict};
use serde::Deserialize;
use serde_saphyr::Spanned;

use crate::config::settings::{CredentialSource, Settings, Thresholds};
use crate::config::size::{Scalar, Size};
use crate::judge::filters::filter_names;
use crate::pattern::{Anchors, Hosts, PathPattern, typos};
use crate::rules::{CompiledRule, base_name};
use crate::{Error, yaml};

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
        if !known.contains(&name.as_str()) {
            return Err(format!("unknown field `{name}`, expected one of {}", known.join(", ")));
        }
        Ok(Self(name))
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
    registries: Option<bool>,
    isolate: Option<bool>,
    vm: Option<bool>,
    private_ports: Option<bool>,
    throttle_exempt: Option<Vec<String>>,
    tunnel: Option<Hosts>,
    credentials: Option<Vec<CredentialKeys>>,
    rules: Option<Vec<Spanned<RuleKeys>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CredentialKeys {
    env: String,
    hosts: Hosts,
    command: Option<String>,
    file: Option<PathBuf>,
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
    mask: Option<SubjectKeys>,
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
    sql: Option<String>,
    tool: Option<String>,
    container: Option<String>,
    program: Option<String>,
    role: Option<String>,
    package: Option<String>,
}

/// The one choice that has a value, if there is exactly one.
fn only<K, V, const N: usize>(choices: [(K, &Option<V>); N]) -> Option<(K, &V)> {
    let mut given = choices.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    match (given.next(), given.next()) {
        (Some(choice), None) => Some(choice),
        _ => None,
    }
}

impl RuleKeys {
    /// Its verdict, what it covers, and the program that it is limited to.
    pub fn parts(&self) -> Result<(Verdict, Rule, Option<String>), String> {
        let verdicts = [
            (Verdict::Allow, &self.allow),
            (Verdict::Ask, &self.ask),
            (Verdict::Deny, &self.deny),
            (Verdict::Ask, &self.mask),
        ];
        let (verdict, subject) =
            only(verdicts).ok_or("a rule needs exactly one of allow, ask, deny and mask")?;
        let SubjectKeys {
            read,
            write,
            exec,
            connect,
            listen,
            sql,
            tool,
            container,
            program,
            role,
            package,
        } = subject;
        let kinds = [
            (Kind::Read, read),
            (Kind::Write, write),
            (Kind::Exec, exec),
            (Kind::Connect, connect),
            (Kind::Listen, listen),
            (Kind::Sql, sql),
            (Kind::Tool, tool),
            (Kind::Container, container),
        ];
        let (kind, pattern) = only(kinds).ok_or(
            "a rule needs exactly one of read, write, exec, connect, listen, sql, tool and container",
        )?;
        let mut text = Rule::typed(kind, pattern);
        text.role = role.as_deref().map(str::parse).transpose()?;
        if let Some(package) = package {
            if text.role.is_some_and(|role| role != Role::InstallScript) {
                return Err("`package` goes only with the role install-script".into());
            }
            text = text.for_package(package.trim());
        }
        let text = match self.mask {
            Some(_) if text.kind != Kind::Read => return Err("only a `read` can be masked".into()),
            Some(_) => text.masked(),
            None => text,
        };
        Ok((verdict, text, program.clone()))
    }
}

impl Layer {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(path, &yaml::read_text(path)?)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, Error> {
        Ok(Self { path: path.to_owned(), keys: yaml::parse(path, text)? })
    }

    pub fn parse_project(path: &Path, text: &str) -> Result<Self, Error> {
        let layer = Self::parse(path, text)?;
        if layer.keys.workspace_path.is_some() {
            return Err(Error::in_file(
                path,
                "workspace_path: a workspace's own file cannot set it",
            ));
        }
        Ok(layer)
    }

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

    pub fn rules(&self, anchors: &Anchors) -> Result<Vec<CompiledRule>, Error> {
        let compile = |keys: &RuleKeys| {
            let (verdict, text, program) = keys.parts()?;
            let mut rule = CompiledRule::typed(verdict, text, anchors)?;
            rule.program = program.as_deref().map(base_name).or(rule.program);
            if rule.program.as_deref() == Some("") {
                return Err("`program` names no program".to_owned());
            }
            rule.reason = keys.reason.clone();
            Ok(rule)
        };
        let located = |keys: &Spanned<RuleKeys>| {
            compile(&keys.value).map_err(|cause: String| {
                Error(format!("{}:{}: rules: {cause}", self.path.display(), keys.referenced.line()))
            })
        };
        self.keys.rules.iter().flatten().map(located).collect()
    }

    /// Single values replace those of earlier layers, and lists add to them.
    pub fn apply(self, settings: &mut Settings, anchors: &Anchors) -> Result<(), Error> {
        if let Some(path) = &self.keys.log_file {
            settings.log_file = Some(self.file(path, &anchors.home));
        }
        for path in self.keys.request_rules.iter().flatten() {
            settings.request_rules.push(self.file(path, &anchors.home));
        }
        for CredentialKeys { env, command, file, .. } in self.keys.credentials.iter().flatten() {
            let source = match (command, file) {
                (Some(command), None) => CredentialSource::Command(command.clone()),
                (None, Some(file)) => CredentialSource::File(self.file(file, &anchors.home)),
                (None, None) => continue,
                (Some(_), Some(_)) => {
                    let cause = format!("credentials: {env} has both a command and a file");
                    return Err(Error::in_file(&self.path, cause));
                }
            };
            settings.credential_sources.push((env.clone(), source));
        }
        for text in self.keys.throttle_exempt.iter().flatten() {
            let pattern = typos::check_path(text)
                .and_then(|()| PathPattern::parse(text, anchors, Verdict::Allow));
            let explain = |cause| {
                Error::in_file(
                    &self.path,
                    format!("throttle_exempt: bad pattern `{text}`: {cause}"),
                )
            };
            settings.throttle_exempt.push(pattern.map_err(explain)?);
        }

        let keys = self.keys;
        set(&mut settings.max_writes_per_minute, keys.max_writes_per_minute.map(Some));
        set(&mut settings.max_bytes_per_minute, keys.max_bytes_per_minute.map(Some));
        set(&mut settings.audit_mode, keys.audit_mode);
        set(&mut settings.min_free_space, keys.min_free_space.map(Some));
        set(&mut settings.git_commit, keys.git_commit);
        set(&mut settings.require_protections, keys.require_protections);
        set(&mut settings.max_saved_size, keys.max_saved_size);
        set(&mut settings.keep_saved_days, keys.keep_saved_days);
        set(&mut settings.notify_command, keys.notify_command.map(Some));
        set(&mut settings.registries, keys.registries);
        set(&mut settings.isolate, keys.isolate);
        set(&mut settings.vm, keys.vm);
        set(&mut settings.private_ports, keys.private_ports);
        let thresholds = keys.thresholds.unwrap_or_default();
        set(&mut settings.thresholds.ask, thresholds.ask);
        set(&mut settings.thresholds.deny, thresholds.deny);
        settings.export.extend(keys.export.unwrap_or_default());
        settings.env.extend(keys.env.unwrap_or_default());
        settings.tunnel.extend(keys.tunnel);
        for credential in keys.credentials.unwrap_or_default() {
            settings.credentials.push((credential.env, credential.hosts));
        }

        if settings.max_bytes_per_minute == Some(Size(0)) {
            return Err(Error::in_file(&self.path, "max_bytes_per_minute: must be more than 0"));
        }
        let Thresholds { ask, deny } = settings.thresholds;
        if !(ask > 0.0 && ask <= deny) {
            return Err(Error::in_file(
                &self.path,
                "thresholds: ask must be more than 0 and at most deny",
            ));
        }
        Ok(())
    }
}

fn set<T>(setting: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *setting = value;
    }
}
