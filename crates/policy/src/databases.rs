//! The `sql` rule, which is about every statement to a database.

use reins_model::{Cause, Endpoint, Evidence, Kind, Peer, Reason, Rule, Verdict, wildcard};

use crate::Policy;
use crate::access::Access;
use crate::judge::decided_by;
use crate::pattern::{Anchors, DestinationPattern};
use crate::rule::CompiledRule;

/// As a pattern and as a name: all the databases of a server.
const ALL: &str = "*";

/// `HOST:PORT/DATABASE` or `unix:PATH/DATABASE`.
#[derive(Clone, Debug)]
pub struct DatabasePattern {
    server: DestinationPattern,
    database: String,
}

impl DatabasePattern {
    pub fn parse(text: &str, anchors: &Anchors, verdict: Verdict) -> Result<Self, String> {
        let expected = "expected HOST:PORT/DATABASE or unix:PATH/DATABASE";
        if text.contains("://") {
            return Err(format!("{expected}, not a URL"));
        }
        let (server, database) = match text.trim().rsplit_once('/') {
            Some((server, database)) if !database.is_empty() => (server, database),
            _ => return Err(format!("{expected}; the database may be `*`")),
        };
        Ok(Self {
            server: DestinationPattern::parse(server, anchors, verdict)?,
            database: database.to_owned(),
        })
    }

    /// What concerns all databases is allowed only by a rule for all, but refused by a rule for any.
    fn matches(&self, to: &Endpoint<'_>, database: &str, verdict: Verdict) -> bool {
        let is_database = match database {
            ALL => self.database == ALL || verdict != Verdict::Allow,
            name => wildcard(&self.database, name),
        };
        is_database && self.server.matches(to)
    }
}

impl Policy {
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
        let rules = self.rules.read();
        let answers = self.answers.read();
        let strictest = rules.iter().filter(covers).max_by_key(|rule| rule.verdict);
        let (verdict, reason) = match (strictest, answers.iter().rfind(covers)) {
            (Some(rule), _) if rule.verdict == Verdict::Deny => decided_by(rule, "rule"),
            (_, Some(answer)) => decided_by(answer, "answer"),
            (rule, None) => decided_by(rule?, "rule"),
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
        self.rules.read().iter().any(allows) || self.answers.read().iter().any(allows)
    }

    /// The `sql` rules that would mark a database as disposable.
    pub fn rules_for_database(&self, to: Endpoint<'_>, database: &str) -> Option<Cause> {
        let server = self.rules_for(&Access::Connect(to, Peer::Outside))?.exact.pattern;
        let rule = |database: &str| Rule::new(Kind::Sql, format!("{server}/{database}"));
        if database == ALL || database.is_empty() {
            return Some(Cause { exact: rule(ALL), wider: None });
        }
        // A database must not be able to widen the pattern by its name.
        let exact = rule(&database.replace(['*', '/', '#'], "?"));
        Some(Cause { exact, wider: Some(rule(ALL)) })
    }
}
