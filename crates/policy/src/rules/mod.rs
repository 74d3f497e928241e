//! The user's rules and answers. Both can change while a run is live.

mod compiled;
mod sources;

use std::path::{Path, PathBuf};

use parking_lot::{Mutex, RwLock};
use reins_model::{Endpoint, Evidence, Kind, Reason, Rule, Verdict};

pub use self::compiled::{CompiledRule, Decision, base_name, rule_as_yaml};
pub use self::sources::RuleSources;
use crate::access::Access;
use crate::pattern::{Anchors, DestinationPattern};

/// The rules of every layer, and the answers that last.
pub struct Rules {
    pub(crate) written: RwLock<Vec<CompiledRule>>,
    /// The oldest first.
    pub(crate) answers: RwLock<Vec<CompiledRule>>,
    pub(crate) sources: Mutex<RuleSources>,
    pub(crate) anchors: Anchors,
}

impl Rules {
    /// Whether some rule or answer passes `test`.
    pub(crate) fn any(&self, test: impl Fn(&CompiledRule) -> bool) -> bool {
        self.written.read().iter().any(&test) || self.answers.read().iter().any(&test)
    }

    pub(crate) fn map_allow_rules<T>(&self, select: impl Fn(&CompiledRule) -> Option<T>) -> Vec<T> {
        let mut selected = Vec::new();
        for rules in [&self.written, &self.answers] {
            selected.extend(
                rules
                    .read()
                    .iter()
                    .filter(|rule| rule.verdict == Verdict::Allow)
                    .filter_map(&select),
            );
        }
        selected
    }

    /// The read rules that a list of places cannot express.
    pub fn read_rules_beyond_places(&self) -> Vec<String> {
        let rules = self.written.read();
        let limits_reading =
            |rule: &&CompiledRule| rule.text.kind == Kind::Read && rule.verdict != Verdict::Allow;
        let beyond =
            rules.iter().filter(limits_reading).filter(|rule| rule.read_denied_places().is_empty());
        let mut texts: Vec<_> = beyond
            .map(|rule| format!("{} {}", rule.text.keyword(rule.verdict), rule.text))
            .collect();
        texts.sort();
        texts.dedup();
        texts
    }

    /// Whether some rule or answer about reading covers only one program or role.
    pub fn reads_depend_on_program(&self) -> bool {
        let is_such = |rule: &CompiledRule| rule.text.kind == Kind::Read && !rule.is_for_all();
        self.any(is_such)
    }

    /// The places that `allow` rules of this kind lie in.
    pub fn allowed_places(&self, kind: Kind) -> Vec<PathBuf> {
        let roots = self.map_allow_rules(|rule| match rule.path_pattern() {
            Some(pattern) if rule.text.kind == kind => Some(pattern.roots().to_vec()),
            _ => None,
        });
        roots.concat()
    }

    /// The places that `allow` rules for Unix sockets lie in.
    pub fn allowed_sockets(&self) -> Vec<PathBuf> {
        let roots = self.map_allow_rules(|rule| match rule.destination_pattern()? {
            DestinationPattern::Unix(pattern) => Some(pattern.roots().to_vec()),
            _ => None,
        });
        roots.concat()
    }

    /// Settles later actions that `rule` covers, for the rest of the run.
    pub fn remember(&self, verdict: Verdict, rule: Rule) -> Result<(), String> {
        let rule = CompiledRule::new(verdict, rule, &self.anchors)?;
        self.answers.write().push(rule);
        Ok(())
    }

    /// The answers that count now, oldest first.
    pub fn answers(&self) -> Vec<(Verdict, Rule)> {
        self.answers.read().iter().map(|answer| (answer.verdict, answer.text.clone())).collect()
    }

    /// Takes answers back, so that what they covered is judged as before.
    pub fn forget(&self, withdrawn: &[(Verdict, Rule)]) {
        self.answers
            .write()
            .retain(|answer| !withdrawn.contains(&(answer.verdict, answer.text.clone())));
    }

    /// Whether a `mask` rule, or such an answer, covers the file.
    pub fn has_mask_rule(&self, path: &Path, evidence: &dyn Evidence) -> bool {
        let covers = |rule: &CompiledRule| {
            rule.text.is_mask() && rule.matches(&Access::Read(path), evidence)
        };
        self.any(covers)
    }

    /// What the `sql` rules and answers say about a database, or with `*` about all of a server's.
    pub fn judge_database(
        &self,
        to: Endpoint<'_>,
        database: &str,
        evidence: &dyn Evidence,
    ) -> Option<(Verdict, Reason)> {
        let covers = |rule: &&CompiledRule| {
            rule.database_pattern()
                .is_some_and(|pattern| pattern.matches(&to, database, rule.verdict))
                && rule.matches_caller(evidence)
        };
        let rules = self.written.read();
        let answers = self.answers.read();
        let strictest = rules.iter().filter(covers).max_by_key(|rule| rule.verdict);
        let (verdict, reason) = match (strictest, answers.iter().rfind(covers)) {
            (Some(rule), _) if rule.verdict == Verdict::Deny => rule.decision("rule"),
            (_, Some(answer)) => answer.decision("answer"),
            (rule, None) => rule?.decision("rule"),
        };
        Some((verdict, reason?))
    }

    /// Whether an `sql` rule allows some database, of `server` if one is given.
    pub(crate) fn has_disposable_database(&self, server: Option<&Endpoint<'_>>) -> bool {
        let allows = |rule: &CompiledRule| {
            let Some(pattern) = rule.database_pattern() else { return false };
            rule.verdict == Verdict::Allow
                && server.is_none_or(|server| pattern.server.matches(server))
        };
        self.any(allows)
    }

    /// What the latest answer or rule about just this change says.
    pub(crate) fn decision_on_change(
        &self,
        access: &Access<'_>,
        change: &str,
        evidence: &dyn Evidence,
    ) -> Option<Decision> {
        let covers = |rule: &&CompiledRule| {
            rule.text.change() == Some(change) && rule.matches_target(access, evidence)
        };
        let answer =
            self.answers.read().iter().rfind(covers).map(|answer| answer.decision("answer"));
        answer.or_else(|| self.written.read().iter().find(covers).map(|rule| rule.decision("rule")))
    }
}
