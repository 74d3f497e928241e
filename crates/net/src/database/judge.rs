//! Gives each statement or command its ruling, whichever database it is for.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use reins_model::Verdict;
use serde_json::json;

use super::counted::Counted;
use super::ownership::{ALL_DATABASES, Ledger, Plan, Planner};
use super::protocol::DatabaseProtocol;
use super::sql::{self, Object, Sql};
use crate::authorizer::{Message, Ruling};
use crate::destination::Destination;
use crate::rego::Rules;

/// How much of a statement goes into its record.
const MAX_SHOWN_WORDS: usize = 400;

/// The user's `sql` rule for a database, if there is one.
pub type DatabaseRule<'a> = &'a dyn Fn(&str) -> Option<Ruling>;

/// The rules, and the session that they are applied to.
pub struct Judge<'a> {
    pub rules: Option<&'a Rules>,
    pub database_rule: DatabaseRule<'a>,
    pub protocol: DatabaseProtocol,
    pub to: &'a Destination,
    pub user: Option<&'a str>,
}

/// Something of the user's that a statement may destroy.
pub struct Risk {
    pub database: String,
    pub text: String,
}

/// The strictest ruling on a message.
#[derive(Default)]
pub struct Finding {
    /// `None` if nothing speaks for or against it.
    pub ruling: Option<Ruling>,
    /// The database whose `sql` rule would have let it pass.
    pub database: Option<String>,
    /// Whether the message may change what the database holds.
    pub writes: bool,
}

impl Finding {
    fn add(&mut self, ruling: Option<Ruling>, database: Option<&str>) {
        let verdict = |ruling: &Option<Ruling>| ruling.as_ref().map(|ruling| ruling.verdict);
        if verdict(&ruling) > verdict(&self.ruling) {
            self.ruling = ruling;
            self.database = database.map(str::to_owned);
        } else if verdict(&ruling) == verdict(&self.ruling) && self.database.as_deref() != database
        {
            // The rule that is offered must lift both.
            self.database = self.database.as_ref().and(database).map(|_| ALL_DATABASES.into());
        }
    }

    /// `shown` is what goes into the record, and `text` what is searched for secrets.
    pub fn into_message(self, to: &Destination, shown: &str, text: String) -> Message {
        let words: Vec<_> = shown.split_whitespace().take(MAX_SHOWN_WORDS).collect();
        Message {
            target: format!("{} on {}", words.join(" "), to.endpoint()),
            // Rows may hold tokens of the application's own, so only known secrets are looked for.
            headers: text,
            ruling: self.ruling,
            is_statement: true,
            writes: self.writes,
            database: self.database,
            ..Message::default()
        }
    }
}

impl Judge<'_> {
    pub fn sql(&self, sql: &Sql, ledger: &Ledger) -> (Finding, Plan) {
        let text = &sql.text;
        let pieces = LazyCell::new(|| sql::pieces(text, sql.dialect));
        let mut planner = Planner::new(ledger);
        let mut finding = Finding::default();
        let commits = sql.statements.iter().filter_map(|statement| statement.commits_within);
        let commits = BTreeSet::from_iter(commits);
        let mut by_piece = BTreeMap::new();
        for statement in &sql.statements {
            finding.writes |= statement.writes();
            let mut risks = Vec::new();
            for harm in &statement.harms {
                if let Some(database) = planner.database_at_risk(&harm.target) {
                    risks.push(Risk { database, text: harm.text.clone() });
                }
            }
            let fields = || {
                json!({
                    "verb": statement.verb,
                    "tables": statement.tables,
                    "unbounded": statement.is_unbounded,
                    "sql": text,
                })
            };
            let is_settled = self.add(&mut finding, &planner.location().database, fields, risks);
            if let Some(change) = statement.row_change.as_ref().filter(|_| !is_settled)
                && let Some(database) = self.unruled_database(&change.tables, &planner)
                && let Some(piece) =
                    pieces.get(pieces.partition_point(|piece| piece.range.end <= change.offset))
                && piece.range.contains(&change.offset)
            {
                // One statement may hold many changes, and has one count.
                let counted = by_piece.entry(piece.range.start).or_insert_with(|| Counted {
                    piece: piece.range.clone(),
                    changes: Vec::new(),
                    verb: statement.verb.clone(),
                    text: text[piece.range.clone()].to_owned(),
                    database,
                    commits: commits.range(piece.range.clone()).next().is_some(),
                    counter: None,
                });
                counted.changes.push(change.clone());
            }
            planner.add_statement(&statement.effects);
        }
        planner.plan.counted = by_piece.into_values().collect();
        (finding, planner.plan)
    }

    /// The database of the first of the user's tables that no `sql` rule covers.
    fn unruled_database(&self, tables: &[Object], planner: &Planner<'_>) -> Option<String> {
        let mut databases = tables.iter().filter_map(|table| planner.database_unless_owned(table));
        databases.find(|database| (self.database_rule)(database).is_none())
    }

    /// Judges one statement. `fields` makes the part of `request` that is particular to it.
    /// Returns whether a request rule has decided.
    pub fn add(
        &self,
        finding: &mut Finding,
        database: &str,
        fields: impl FnOnce() -> serde_json::Value,
        risks: Vec<Risk>,
    ) -> bool {
        finding.writes |= !risks.is_empty();
        let by_rego = self.rules.and_then(|rules| {
            let mut request = fields();
            request["protocol"] = self.protocol.as_str().into();
            request["host"] = self.to.host().into();
            request["port"] = self.to.port().into();
            request["database"] = database.into();
            request["user"] = self.user.into();
            rules.rule_on(&request)
        });
        let is_settled = by_rego.is_some();
        finding.add(by_rego, None);
        for Risk { database, text } in risks {
            let by_rule = (self.database_rule)(&database);
            if by_rule.is_some() || is_settled {
                finding.add(by_rule, None);
            } else {
                let question = Ruling { verdict: Verdict::Ask, source: "sql".into(), text };
                finding.add(Some(question), Some(&database));
            }
        }
        let restriction = (self.database_rule)(database);
        finding.add(restriction.filter(|ruling| ruling.verdict != Verdict::Allow), None);
        is_settled
    }
}
