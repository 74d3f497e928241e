//! Request rules, in Rego.
//!
//! The rules are evaluated as they are written. `deny`, `ask` and `allow` are looked up in every
//! package, and the strictest that holds gives the [`Ruling`].

mod builtins;
mod fields;
mod lint;
mod scope;
mod source;
mod syntax;
#[cfg(test)]
mod tests;

use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use regorus::unstable::{Module, Ref, Rule};
use regorus::utils::limits::ExecutionTimerConfig;
use regorus::{Engine, PolicyLengthConfig, Value};
use reins_model::Verdict;

use self::syntax::{VERDICTS, file_name, verdict_of};
use crate::authorizer::Ruling;

/// The engine draws a line in its errors, with a width that must fit 16 bits.
const MAX_COLUMNS: NonZeroU32 = NonZeroU32::new(60_000).unwrap();
const TIME_LIMIT: ExecutionTimerConfig = ExecutionTimerConfig {
    limit: Duration::from_secs(2),
    check_interval: NonZeroU32::new(100).unwrap(),
};

pub struct Rules {
    engine: Mutex<Engine>,
    /// The strictest first.
    entry_points: Vec<EntryPoint>,
    /// Whether any rule could apply to an HTTP request.
    pub concern_http: bool,
    /// Whether any rule could look at a request's body.
    pub read_bodies: bool,
    /// Mistakes that do not stop the rules from loading, each with its place.
    pub warnings: Vec<String>,
}

/// One verdict in one package.
struct EntryPoint {
    verdict: Verdict,
    package: Vec<String>,
    /// As the engine looks it up, such as `data.reins.deny`.
    path: String,
    definitions: Vec<Definition>,
}

/// One of the rules that make up an entry point.
struct Definition {
    module: Ref<Module>,
    rule: Ref<Rule>,
    /// `FILE:LINE`.
    place: String,
}

impl Rules {
    /// `None` if there are no files.
    pub fn load(files: &[PathBuf]) -> io::Result<Option<Self>> {
        if files.is_empty() {
            return Ok(None);
        }
        let mut engine = Engine::new();
        // With every keyword imported, the older syntax includes the newer one.
        engine.set_rego_v0(true);
        engine.set_strict_builtin_errors(false);
        engine.set_execution_timer_config(TIME_LIMIT);
        engine.set_policy_length_config(PolicyLengthConfig {
            max_col: MAX_COLUMNS,
            ..PolicyLengthConfig::default()
        });
        builtins::add_to(&mut engine).map_err(io::Error::other)?;

        let mut packages = Vec::new();
        let mut defaults = source::Defaults::default();
        for (index, path) in files.iter().enumerate() {
            let text = std::fs::read_to_string(path)
                .map_err(|cause| io::Error::other(format!("{}: {cause}", path.display())))?;
            if let Some((line, cause)) = source::invisible_mistake(&text) {
                return Err(io::Error::other(format!("{}:{line}: {cause}", path.display())));
            }
            let text = source::with_header(&text, &format!("reins_file_{index}"), &mut defaults);
            packages.push(add_file(&mut engine, path, text)?);
        }
        let modules = engine.get_modules().clone();
        let mistake = lint::recursion(&modules, &packages);
        if let Some(mistake) = mistake.or_else(|| lint::mixed_forms(&modules, &packages)) {
            return Err(io::Error::other(mistake));
        }
        // Unknown names come to light only at the first evaluation.
        if let Err(error) = engine.eval_query("true".into(), false) {
            return Err(io::Error::other(one_line(&files[0], &error.to_string())));
        }

        let entry_points = entry_points(&modules, &packages);
        Ok(Some(Self {
            concern_http: scope::concern_http(&modules),
            read_bodies: lint::mention_body(&modules),
            warnings: lint::warnings(&modules, &packages),
            entry_points,
            engine: Mutex::new(engine),
        }))
    }

    /// `None` if no rule matches.
    pub fn rule_on(&self, request: &serde_json::Value) -> Option<Ruling> {
        let mut engine = self.engine.lock();
        engine.set_input(serde_json::json!({"request": request}).into());
        let mut default_deny = None;
        for entry_point in &self.entry_points {
            let value = match engine.eval_rule(entry_point.path.clone()) {
                Ok(value) => value,
                Err(error) => return Some(entry_point.failure(&error.to_string())),
            };
            if entry_point.holds(&value) {
                return Some(entry_point.ruling(&mut engine, &value));
            }
            if entry_point.verdict == Verdict::Allow && value == Value::Bool(false) {
                default_deny = Some(entry_point);
            }
        }
        default_deny.map(EntryPoint::not_allowed)
    }
}

/// Returns the file's package, as a path that starts with `data`.
fn add_file(engine: &mut Engine, path: &Path, text: String) -> io::Result<String> {
    let name = path.display().to_string();
    let with_semicolons = source::with_semicolons(&text);
    engine
        .add_policy(name.clone(), text)
        .or_else(|_| engine.add_policy(name, with_semicolons))
        .map_err(|error| io::Error::other(one_line(path, &error.to_string())))
}

fn entry_points(modules: &[Ref<Module>], packages: &[String]) -> Vec<EntryPoint> {
    let mut found: Vec<EntryPoint> = Vec::new();
    for verdict in VERDICTS {
        for (module, package) in modules.iter().zip(packages) {
            let path = format!("{package}.{}", verdict.as_str());
            for rule in module.policy.iter().filter(|rule| verdict_of(rule) == Some(verdict)) {
                let place = format!("{}:{}", file_name(module), rule.span().line);
                let definition = Definition { module: module.clone(), rule: rule.clone(), place };
                match found.iter_mut().find(|entry_point| entry_point.path == path) {
                    Some(entry_point) => entry_point.definitions.push(definition),
                    None => found.push(EntryPoint {
                        verdict,
                        package: package.split('.').skip(1).map(str::to_owned).collect(),
                        path: path.clone(),
                        definitions: vec![definition],
                    }),
                }
            }
        }
    }
    found
}

impl EntryPoint {
    /// A rule holds if it is true, or gives at least one message.
    fn holds(&self, value: &Value) -> bool {
        let is_allow = self.verdict == Verdict::Allow;
        match value {
            Value::Bool(holds) => *holds,
            Value::Undefined | Value::Null => false,
            Value::Set(items) => !items.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => fields.iter().any(|(_, field)| self.holds(field)),
            // `allow := "no"` must not allow.
            Value::String(text) => !is_allow && !text.is_empty(),
            Value::Number(_) => !is_allow,
        }
    }

    fn ruling(&self, engine: &mut Engine, value: &Value) -> Ruling {
        let source = self.place_of_match(engine).to_owned();
        let rule = format!("your {} rule at {source}", self.verdict.as_str());
        let messages = messages(value);
        let text = if messages.is_empty() {
            format!("{rule} covers it")
        } else {
            format!("{rule} says: {}", messages.join("; "))
        };
        Ruling { verdict: self.verdict, source, text }
    }

    /// Finds the rule that matched by evaluating each one alone.
    fn place_of_match(&self, engine: &mut Engine) -> &str {
        if let [only] = &self.definitions[..] {
            return &only.place;
        }
        for Definition { module, rule, place } in &self.definitions {
            let Ok(data) = engine.eval_rule_in_module(module, rule, false) else { continue };
            let package = self.package.iter().fold(&data, |parent, name| &parent[name.as_str()]);
            if self.holds(&package[self.verdict.as_str()]) {
                return place;
            }
        }
        self.place_of_default()
    }

    fn place_of_default(&self) -> &str {
        let is_default =
            |definition: &&Definition| matches!(*definition.rule, Rule::Default { .. });
        &self.definitions.iter().find(is_default).unwrap_or(&self.definitions[0]).place
    }

    fn not_allowed(&self) -> Ruling {
        let source = self.place_of_default().to_owned();
        let text = format!("no allow rule covers it, and {source} makes `allow` false");
        Ruling { verdict: Verdict::Deny, source, text }
    }

    fn failure(&self, error: &str) -> Ruling {
        let source = file_name(&self.definitions[0].module);
        let text = format!("a request rule failed: {}", one_line(source.as_ref(), error));
        Ruling { verdict: Verdict::Deny, source, text }
    }
}

/// The texts in a rule's value: `deny := TEXT`, `deny contains TEXT` or `deny[TEXT]`.
fn messages(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.to_string()],
        Value::Set(items) => items.iter().flat_map(messages).collect(),
        Value::Array(items) => items.iter().flat_map(messages).collect(),
        Value::Object(fields) => {
            let text_of = |(key, field)| if field == &Value::Bool(true) { key } else { field };
            fields.iter().map(text_of).flat_map(messages).collect()
        }
        _ => Vec::new(),
    }
}

/// `FILE:LINE: CAUSE`, from an error that the engine draws over several lines.
fn one_line(path: &Path, error: &str) -> String {
    let place = error
        .split_once("--> ")
        .and_then(|(_, rest)| rest.lines().next()?.rsplit_once(':'))
        .map_or_else(|| path.display().to_string(), |(place, _column)| place.to_owned());
    let last_part = error.rsplit("error: ").next().unwrap_or_default();
    let cause = last_part.lines().find(|line| !line.is_empty()).unwrap_or_default();
    format!("{place}: {cause}")
}
