//! Finds the tables that a statement names.

use super::cursor::{Cursor, Name};
use super::lexer::Token;

/// Verbs that are followed by a table, or a list of them.
const VERBS_WITH_TABLES: [&str; 9] =
    ["UPDATE", "TRUNCATE", "COPY", "LOCK", "INSERT", "REPLACE", "VACUUM", "DESCRIBE", "HANDLER"];
/// Words that may stand between a keyword and its table.
const MODIFIERS: &[&str] = &[
    "ONLY",
    "LATERAL",
    "IF",
    "NOT",
    "EXISTS",
    "TABLE",
    "TABLES",
    "INTO",
    "BINARY",
    "IGNORE",
    "LOW_PRIORITY",
    "HIGH_PRIORITY",
    "DELAYED",
    "FULL",
    "FREEZE",
    "VERBOSE",
    "ANALYZE",
];
/// Words that end a list of tables, or stand where a table could have.
const CLAUSES: &[&str] = &[
    "WHERE",
    "GROUP",
    "ORDER",
    "HAVING",
    "LIMIT",
    "SET",
    "RETURNING",
    "UNION",
    "EXCEPT",
    "INTERSECT",
    "WINDOW",
    "VALUES",
    "SELECT",
    "WITH",
    "OFFSET",
    "FETCH",
    "DO",
    "OUTFILE",
    "DUMPFILE",
    "DELETE",
    "UPDATE",
    "INSERT",
    "COMMIT",
    "CONFLICT",
];

/// The state within one pair of brackets.
#[derive(Clone, Copy, Default)]
struct Level {
    /// Whether `FROM` starts a list of tables here, unlike in `extract(year FROM day)`.
    is_query: bool,
    /// Whether a table follows each comma.
    in_list: bool,
    expects_table: bool,
}

/// `cursor` is at the statement's verb.
pub fn named_in(mut cursor: Cursor<'_>) -> Vec<Name> {
    let Some(verb) = cursor.rest.first().copied() else { return Vec::new() };
    let mut level = Level::default();
    if verb.is_any(&VERBS_WITH_TABLES) {
        cursor.advance();
        let in_list = !verb.is_any(&["COPY", "INSERT", "REPLACE"]);
        level = Level { is_query: verb.is("UPDATE"), in_list, expects_table: true };
    }
    let mut outer_levels = Vec::new();
    let mut tables = Vec::new();
    loop {
        if level.expects_table {
            cursor.skip(MODIFIERS);
            if !cursor.is_at(CLAUSES)
                && let Some(name) = cursor.name()
            {
                tables.push(name);
                level.expects_table = false;
            }
        }
        if cursor.eat("IS DISTINCT FROM") || cursor.eat("NOT DISTINCT FROM") {
            continue;
        }
        let Some(token) = cursor.advance() else { return tables };
        let expected_table = std::mem::take(&mut level.expects_table);
        match token {
            Token::Sign(b'(') => {
                outer_levels.push(level);
                level = Level {
                    is_query: false,
                    in_list: expected_table,
                    expects_table: expected_table,
                };
            }
            Token::Sign(b')') => level = outer_levels.pop().unwrap_or_default(),
            Token::Sign(b',') => level.expects_table = level.in_list,
            Token::Word(_) => level.meet(token, verb),
            _ => {}
        }
    }
}

impl Level {
    fn meet(&mut self, word: Token<'_>, verb: Token<'_>) {
        let starts_list = word.is("FROM") && self.is_query
            || word.is("USING") && verb.is("DELETE")
            || word.is_any(&["TABLE", "TABLES"]) && !verb.is_any(&["ALTER", "CREATE", "SHOW"]);
        let precedes_table = word.is_any(&["INTO", "JOIN", "REFERENCES", "TABLE"])
            || word.is("STRAIGHT_JOIN") && self.in_list
            || word.is("USING") && verb.is("MERGE")
            || word.is("ON") && !self.is_query && verb.is_any(&["CREATE", "GRANT", "REVOKE"]);
        self.expects_table = starts_list || precedes_table;
        if starts_list {
            self.in_list = true;
        } else if word.is_any(CLAUSES) {
            self.in_list = false;
            self.is_query |= word.is_any(&["SELECT", "DELETE", "UPDATE"]);
        }
    }
}
