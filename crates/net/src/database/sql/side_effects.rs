//! What in a PostgreSQL database changes rows that a statement does not name: cascades, triggers,
//! rules and functions. Only a statement that may set one off is counted by the server's statistics.

use std::collections::HashSet;

use super::catalog::Row;
use super::cursor::Cursor;
use super::lexer::Token;

/// Gives rows of a cause, the name of its table or function, and the column that must be set, if any.
/// A function counts if its code seems to change rows, or names one that counts. A trigger of a
/// partition counts for its parent, and a view always, since its table may have any of these.
pub const QUERY: &str = r"WITH RECURSIVE
own AS (
    SELECT p.oid, proname, pg_catalog.lower(prosrc) AS code, provolatile FROM pg_catalog.pg_proc p
    JOIN pg_catalog.pg_language l ON l.oid = prolang
    WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal')),
writer AS (
    SELECT oid, proname FROM own WHERE provolatile = 'v' AND (code = '' OR code ~
        '[[:<:]](update[[:>:]][^;]*[[:<:]]set|delete[[:space:]]+from|merge|execute)[[:>:]]')
    UNION SELECT own.oid, own.proname FROM own
    JOIN writer ON pg_catalog.strpos(code, pg_catalog.lower(writer.proname)) > 0),
cause (verb, relation, field) AS (
    SELECT 'DELETE', confrelid, '' FROM pg_catalog.pg_constraint WHERE confdeltype IN ('c', 'n', 'd')
    UNION SELECT 'UPDATE', confrelid, attname::text FROM pg_catalog.pg_constraint
    JOIN pg_catalog.pg_attribute ON attrelid = confrelid AND attnum = ANY (confkey)
    WHERE confupdtype IN ('c', 'n', 'd')
    UNION SELECT verb, tgrelid, '' FROM pg_catalog.pg_trigger
    JOIN (VALUES ('INSERT', 4), ('DELETE', 8), ('UPDATE', 16)) AS v (verb, mask) ON tgtype::int & mask > 0
    WHERE tgfoid IN (SELECT oid FROM writer)
    UNION SELECT verb, ev_class, '' FROM pg_catalog.pg_rewrite
    JOIN (VALUES ('UPDATE', '12'), ('INSERT', '3'), ('DELETE', '14')) AS v (verb, types)
    ON pg_catalog.strpos(types, ev_type::text) > 0 WHERE ev_class >= 16384
    UNION SELECT verb, inhparent, field FROM cause JOIN pg_catalog.pg_inherits ON inhrelid = relation)
SELECT verb, relname::text, field FROM cause JOIN pg_catalog.pg_class c ON c.oid = relation
UNION SELECT 'CALL', proname::text, '' FROM writer";

/// By bare name, since the search path is not known for sure.
#[derive(Default)]
pub struct SideEffects {
    functions: HashSet<String>,
    on_insert: HashSet<String>,
    on_delete: HashSet<String>,
    on_update: HashSet<String>,
    /// Tables, each with a column whose change cascades.
    on_update_of: Vec<(String, String)>,
}

impl SideEffects {
    pub fn from_rows(rows: Vec<Row>) -> Self {
        let mut found = Self::default();
        for [cause, name, column] in rows.into_iter().flat_map(<[String; 3]>::try_from) {
            match cause.as_str() {
                "CALL" => _ = found.functions.insert(name),
                "INSERT" => _ = found.on_insert.insert(name),
                "DELETE" => _ = found.on_delete.insert(name),
                _ if column.is_empty() => _ = found.on_update.insert(name),
                _ => found.on_update_of.push((name, column)),
            }
        }
        found
    }

    pub fn is_empty(&self) -> bool {
        let sets = [&self.functions, &self.on_insert, &self.on_delete, &self.on_update];
        sets.iter().all(|set| set.is_empty()) && self.on_update_of.is_empty()
    }

    /// This errs towards yes: a name counts wherever the statement has it.
    pub(super) fn may_follow(&self, statement: Cursor<'_>) -> bool {
        // Its code is one string.
        if statement.is_at(&["DO"]) {
            return true;
        }
        let has = |verbs: &[&str]| statement.rest.iter().any(|token| token.is_any(verbs));
        let names_any = |set: &HashSet<String>| {
            !set.is_empty() && names_in(statement).any(|name| set.contains(&name))
        };
        let updates = has(&["UPDATE"]) && has(&["SET"]);
        names_any(&self.functions)
            || has(&["INSERT", "COPY"]) && names_any(&self.on_insert)
            || has(&["DELETE"]) && names_any(&self.on_delete)
            || updates && (names_any(&self.on_update) || self.sets_cascading_column(statement))
    }

    fn sets_cascading_column(&self, statement: Cursor<'_>) -> bool {
        let is_plain = statement.is_at(&["UPDATE", "INSERT"]);
        let assignments = if is_plain {
            statement.after(&["SET"]).before(&["WHERE", "RETURNING"])
        } else {
            statement
        };
        let assigned = HashSet::<_>::from_iter(names_in(assignments));
        self.on_update_of.iter().any(|(table, column)| {
            assigned.contains(column) && names_in(statement).any(|name| name == *table)
        })
    }
}

fn names_in(cursor: Cursor<'_>) -> impl Iterator<Item = String> {
    let tokens = cursor.rest.chunks(1).filter(|token| !matches!(token, [Token::Text(_)]));
    tokens.filter_map(move |token| cursor.over(token).identifier())
}
