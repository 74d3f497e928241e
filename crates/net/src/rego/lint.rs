//! Finds rules that load but cannot do what their author meant.

use std::collections::HashMap;

use regorus::unstable::{BUILTINS, Module, Ref, Rule, RuleHead};

use super::builtins;
use super::fields::{HTTP_FIELDS, NON_HTTP_FIELDS};
use super::source::{is_keyword, is_word_character, tokens};
use super::syntax::{file_name, name_of, verdict_of};

/// These look like calls, but the engine handles them apart from its table of functions.
const SPECIAL_FORMS: [&str; 2] = ["set", "print"];

/// `packages` has the path of each module's package.
pub fn warnings(modules: &[Ref<Module>], packages: &[String]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (module, package) in modules.iter().zip(packages) {
        let file = file_name(module);
        for reference in references(text_of(module)) {
            if let Some(mistake) = mistake_in(&reference, module, modules) {
                warnings.push(format!("{file}:{}: {mistake}", reference.line));
            }
        }
        if !has_verdict(module) && !is_library(package, modules, packages) {
            let line = module.policy.first().map_or(1, |rule| rule.span().line);
            warnings.push(format!(
                "{file}:{line}: no rule is named `deny`, `ask` or `allow`, so this file decides nothing"
            ));
        }
    }
    warnings.dedup();
    warnings
}

pub fn mention_body(modules: &[Ref<Module>]) -> bool {
    modules
        .iter()
        .flat_map(|module| tokens(text_of(module)))
        .any(|token| token.trim_matches(['"', '`']) == "body")
}

/// One definition of a function.
struct Function<'a> {
    package: &'a str,
    name: &'a str,
    calls: Vec<Reference<'a>>,
    place: String,
}

impl Function<'_> {
    fn calls(&self, other: &Self) -> bool {
        self.calls.iter().any(|call| match call.names[..] {
            [name] => name == other.name && self.package == other.package,
            // The package may have been imported under any name.
            [first, .., name] => {
                let path = call.names.join(".");
                let is_other_package = self.package != other.package && first != "data";
                name == other.name
                    && (is_other_package || format!("{}.{name}", other.package).ends_with(&path))
            }
            [] => false,
        })
    }
}

/// Names a function that calls itself. OPA refuses one too, and the engine would overflow its stack.
pub fn recursion(modules: &[Ref<Module>], packages: &[String]) -> Option<String> {
    let mut functions = Vec::new();
    for (module, package) in modules.iter().zip(packages) {
        for rule in &module.policy {
            let Rule::Spec { head: RuleHead::Func { .. }, span, .. } = &**rule else { continue };
            let mut calls = references(span.text()).into_iter().filter(|each| each.is_call);
            let Some(name) = calls.next().and_then(|mut head| head.names.pop()) else { continue };
            let place = format!("{}:{}", file_name(module), span.line);
            functions.push(Function { package, name, calls: calls.collect(), place });
        }
    }
    let is_recursive = |start: &usize| {
        let mut reached = vec![*start];
        let mut next = 0;
        while let Some(caller) = reached.get(next).map(|index| &functions[*index]) {
            if caller.calls(&functions[*start]) {
                return true;
            }
            let is_new =
                |index: &usize| !reached.contains(index) && caller.calls(&functions[*index]);
            reached.extend(Vec::from_iter((0..functions.len()).filter(is_new)));
            next += 1;
        }
        false
    };
    let Function { place, name, .. } = &functions[(0..functions.len()).find(is_recursive)?];
    Some(format!("{place}: `{name}` calls itself, which Rego does not allow"))
}

/// Names a verdict that one package gives both as a value and as a set. OPA refuses that too.
pub fn mixed_forms(modules: &[Ref<Module>], packages: &[String]) -> Option<String> {
    let mut is_set_in = HashMap::new();
    for (module, package) in modules.iter().zip(packages) {
        for rule in module.policy.iter().filter(|rule| verdict_of(rule).is_some()) {
            let Rule::Spec { head, span, .. } = &**rule else { continue };
            let is_set = matches!(head, RuleHead::Set { key: Some(_), .. });
            let name = name_of(rule);
            if *is_set_in.entry((package, name)).or_insert(is_set) != is_set {
                return Some(format!(
                    "{}:{}: `{name}` cannot be both a value and a set; write `{name} contains` in each rule",
                    file_name(module),
                    span.line
                ));
            }
        }
    }
    None
}

fn text_of(module: &Module) -> &str {
    module.package.span.source.get_contents()
}

fn has_verdict(module: &Module) -> bool {
    module.policy.iter().any(|rule| verdict_of(rule).is_some())
}

/// Whether another file can use the rules of `package`.
fn is_library(package: &str, modules: &[Ref<Module>], packages: &[String]) -> bool {
    modules.iter().zip(packages).any(|(other, other_package)| {
        let is_used = references(text_of(other)).iter().any(|reference| {
            let path = reference.names.join(".");
            reference.names[0] == "data"
                && (path.starts_with(package) || package.starts_with(&path))
        });
        is_used || other_package == package && has_verdict(other)
    })
}

fn mistake_in(reference: &Reference<'_>, own: &Module, modules: &[Ref<Module>]) -> Option<String> {
    match reference.names[..] {
        ["request", field, ..] | ["input", "request", field, ..]
            if !HTTP_FIELDS.contains(&field) && !NON_HTTP_FIELDS.contains(&field) =>
        {
            Some(format!("`request` has no field `{field}`, so this never matches"))
        }
        ["input", field, ..] if field != "request" => {
            Some(format!("`input` has no field `{field}`; its only field is `request`"))
        }
        _ if reference.is_call && !is_function(&reference.names, own, modules) => Some(format!(
            "there is no function `{}`, so a request that reaches it is denied",
            reference.names.join(".")
        )),
        _ => None,
    }
}

fn is_function(names: &[&str], own: &Module, modules: &[Ref<Module>]) -> bool {
    let path = names.join(".");
    let mut rules = modules.iter().flat_map(|module| &module.policy);
    names[0] == "data"
        || BUILTINS.contains_key(path.as_str())
        || SPECIAL_FORMS.contains(&path.as_str())
        || builtins::has(&path)
        || rules.any(|rule| name_of(rule) == names[0])
        || own.imports.iter().any(|import| import.span.text().ends_with(names[0]))
}

/// A chain such as `request.headers["accept"]`.
struct Reference<'a> {
    names: Vec<&'a str>,
    line: usize,
    is_call: bool,
}

fn references(text: &str) -> Vec<Reference<'_>> {
    let all: Vec<_> = tokens(text).collect();
    let mut found = Vec::new();
    let mut rest = &all[..];
    let mut line = 1;
    let mut previous = "";
    while let [first, after @ ..] = rest {
        rest = after;
        line += first.matches('\n').count();
        if first.starts_with(is_word_character) && !is_keyword(first) && previous != "." {
            let mut names = vec![*first];
            while let Some((name, after)) = next_name(rest) {
                names.push(name);
                rest = after;
            }
            found.push(Reference { names, line, is_call: rest.first() == Some(&"(") });
        }
        previous = first;
    }
    found
}

/// Reads `.name` or `["name"]`.
fn next_name<'a, 'b>(tokens: &'b [&'a str]) -> Option<(&'a str, &'b [&'a str])> {
    match tokens {
        [".", name, rest @ ..] => Some((name, rest)),
        ["[", name, "]", rest @ ..] if name.starts_with('"') => {
            Some((name.trim_matches('"'), rest))
        }
        _ => None,
    }
}
