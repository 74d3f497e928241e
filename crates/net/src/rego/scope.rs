//! Tells whether the rules are about databases and MCP tools alone, in which case no HTTPS need be decrypted.
//!
//! The test errs towards HTTP: a rule counts as being about databases only if one of its conditions
//! cannot hold for an HTTP request.

use regorus::Value;
use regorus::unstable::{BoolOp, Expr, Literal, Module, Ref, Rule, RuleHead};
use reins_model::Verdict;

use super::fields::NON_HTTP_FIELDS;
use super::syntax::{name_of, verdict_of};

/// How many helper rules deep to look.
const MAX_DEPTH: usize = 4;

/// With no verdict at all, the files only serve to turn inspection on.
pub fn concern_http(modules: &[Ref<Module>]) -> bool {
    let mut has_verdict = false;
    for module in modules {
        for rule in &module.policy {
            let Some(verdict) = verdict_of(rule) else { continue };
            has_verdict = true;
            let is_idle_default = verdict != Verdict::Allow && is_false_default(rule);
            if !is_idle_default && !(Scope { module, depth: 0 }).rule_excludes_http(rule) {
                return true;
            }
        }
    }
    !has_verdict
}

fn is_false_default(rule: &Rule) -> bool {
    matches!(rule, Rule::Default { value, .. } if value.span().text() == "false")
}

struct Scope<'a> {
    module: &'a Module,
    depth: usize,
}

impl Scope<'_> {
    fn rule_excludes_http(&self, rule: &Rule) -> bool {
        let Rule::Spec { bodies, .. } = rule else { return false };
        let all_exclude_it = bodies.iter().all(|body| {
            let mut plain = body.query.stmts.iter().filter(|each| each.with_mods.is_empty());
            plain.any(|statement| self.condition_excludes_http(&statement.literal))
        });
        all_exclude_it && !bodies.is_empty()
    }

    fn condition_excludes_http(&self, condition: &Literal) -> bool {
        let expression = match condition {
            Literal::Expr { expr, .. } => &**expr,
            Literal::SomeIn { collection, .. } => return reads_non_http_field(collection),
            _ => return false,
        };
        match expression {
            Expr::BoolExpr { op: BoolOp::Eq, lhs, rhs, .. } | Expr::AssignExpr { lhs, rhs, .. }
                if self.excludes_http(lhs, rhs) || self.excludes_http(rhs, lhs) =>
            {
                true
            }
            Expr::BoolExpr { op: BoolOp::Ne, lhs, rhs, .. }
                if field_of(lhs) == Some("protocol") && rhs.span().text() == "http" =>
            {
                true
            }
            Expr::Membership { value, collection, .. } if self.excludes_http(value, collection) => {
                true
            }
            Expr::RefBrack { refr, index, .. } if self.excludes_http(index, refr) => true,
            Expr::Var { span, .. } => self.helper_excludes_http(span.text()),
            _ => reads_non_http_field(expression),
        }
    }

    fn helper_excludes_http(&self, name: &str) -> bool {
        let inner = Scope { module: self.module, depth: self.depth + 1 };
        let rules: Vec<_> = self.rules_named(name).filter(|rule| !is_false_default(rule)).collect();
        self.depth < MAX_DEPTH
            && !rules.is_empty()
            && rules.iter().all(|rule| inner.rule_excludes_http(rule))
    }

    fn rules_named(&self, name: &str) -> impl Iterator<Item = &Rule> {
        self.module.policy.iter().map(|rule| &**rule).filter(move |rule| name_of(rule) == name)
    }

    /// Whether `field` never has any of `values` in an HTTP request, whose verbs are in lower case.
    fn excludes_http(&self, field: &Expr, values: &Expr) -> bool {
        match (field_of(field), self.strings_in(values)) {
            (Some("protocol"), Some(values)) => values.iter().all(|value| value != "http"),
            (Some("verb"), Some(values)) => {
                values.iter().all(|value| value.starts_with(char::is_uppercase))
            }
            _ => false,
        }
    }

    /// The strings of a constant: one string, a set or an array of them, or a rule that is one.
    fn strings_in(&self, expression: &Expr) -> Option<Vec<String>> {
        let Expr::Var { span, .. } = expression else { return literal_strings(expression) };
        match self.rules_named(span.text()).collect::<Vec<_>>()[..] {
            [Rule::Spec { head: RuleHead::Compr { assign, .. }, bodies, .. }]
                if bodies.is_empty() =>
            {
                literal_strings(&assign.as_ref()?.value)
            }
            _ => None,
        }
    }
}

fn literal_strings(expression: &Expr) -> Option<Vec<String>> {
    let string = |item: &Expr| match item {
        Expr::String { value: Value::String(text), .. } => Some(text.to_string()),
        _ => None,
    };
    match expression {
        Expr::Set { items, .. } | Expr::Array { items, .. } => {
            items.iter().map(|item| string(item)).collect()
        }
        _ => Some(vec![string(expression)?]),
    }
}

/// The `x` of `request.x`.
fn field_of(expression: &Expr) -> Option<&str> {
    let Expr::RefDot { refr, field: (name, _), .. } = expression else { return None };
    let is_request = match &**refr {
        Expr::Var { span, .. } => span.text() == "request",
        Expr::RefDot { refr, field: (name, _), .. } => {
            refr.span().text() == "input" && name.text() == "request"
        }
        _ => false,
    };
    is_request.then(|| name.text())
}

/// An expression is undefined, and so does not hold, if any operand is.
fn reads_non_http_field(expression: &Expr) -> bool {
    if let Some(field) = field_of(expression) {
        return NON_HTTP_FIELDS.contains(&field);
    }
    match expression {
        Expr::RefDot { refr, .. } => reads_non_http_field(refr),
        Expr::Call { params, .. } => params.iter().any(|each| reads_non_http_field(each)),
        Expr::RefBrack { refr: lhs, index: rhs, .. }
        | Expr::Membership { value: lhs, collection: rhs, .. }
        | Expr::BoolExpr { lhs, rhs, .. }
        | Expr::AssignExpr { lhs, rhs, .. } => {
            reads_non_http_field(lhs) || reads_non_http_field(rhs)
        }
        _ => false,
    }
}
