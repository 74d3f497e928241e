//! Reads names from parsed rules.

use std::path::Path;

use regorus::unstable::{Expr, Module, Rule, RuleHead};
use reins_model::Verdict;

/// The strictest first.
pub const VERDICTS: [Verdict; 3] = [Verdict::Deny, Verdict::Ask, Verdict::Allow];
/// The first word of a rule's head.
pub fn name_of(rule: &Rule) -> &str {
    let mut head: &Expr = match rule {
        Rule::Default { refr, .. } => refr,
        Rule::Spec { head, .. } => match head {
            RuleHead::Compr { refr, .. }
            | RuleHead::Set { refr, .. }
            | RuleHead::Func { refr, .. } => refr,
        },
    };
    while let Expr::RefDot { refr, .. } | Expr::RefBrack { refr, .. } = head {
        head = refr;
    }
    head.span().text()
}

pub fn verdict_of(rule: &Rule) -> Option<Verdict> {
    if matches!(rule, Rule::Spec { head: RuleHead::Func { .. }, .. }) {
        return None;
    }
    VERDICTS.into_iter().find(|verdict| verdict.as_str() == name_of(rule))
}

pub fn file_name(module: &Module) -> String {
    let path = Path::new(module.package.span.source.get_path());
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
