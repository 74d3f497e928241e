//! What each statement in a piece of SQL does.

use std::ops::ControlFlow;

use sqlparser::ast::{self, visit_relations, visit_statements};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

/// Parsing and dropping a tree recurse, and a chain such as `1+1+…` is as deep as it is long.
const STACK_PER_BYTE: usize = 2048;
const LONGEST_ON_OWN_STACK: usize = 256;
const LONGEST_PARSED: usize = 128 << 10;

#[derive(Debug, PartialEq)]
pub struct Statement {
    /// Its first keyword. Empty if it cannot be parsed.
    pub verb: String,
    pub tables: Vec<String>,
    /// Whether it is a `DELETE` or `UPDATE` of every row.
    pub is_unbounded: bool,
}

impl Statement {
    /// Why a person should see it, if no rule says otherwise.
    pub fn doubt(&self) -> Option<String> {
        match self.verb.as_str() {
            "" => Some("the SQL cannot be parsed".into()),
            "DROP" | "TRUNCATE" => Some(format!("{} destroys data", self.verb)),
            verb => self.is_unbounded.then(|| format!("{verb} without WHERE changes every row")),
        }
    }
}

/// Every statement, also those inside a `WITH`, an `EXPLAIN` or a `PREPARE`.
pub fn statements(sql: &str) -> Vec<Statement> {
    let on_large_stack = || {
        let thread = std::thread::Builder::new().stack_size((4 << 20) + sql.len() * STACK_PER_BYTE);
        std::thread::scope(|scope| thread.spawn_scoped(scope, || parse(sql)).ok()?.join().ok()?)
    };
    let found = match sql.len() {
        ..=LONGEST_ON_OWN_STACK => parse(sql),
        length if length <= LONGEST_PARSED => on_large_stack(),
        _ => bulk_insert(sql),
    };
    found.unwrap_or_else(|| {
        vec![Statement { verb: String::new(), tables: Vec::new(), is_unbounded: false }]
    })
}

fn table_name(name: &ast::ObjectName) -> String {
    let last = name.0.last().and_then(ast::ObjectNamePart::as_ident);
    last.map(|name| {
        if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
    })
    .unwrap_or_default()
}

fn parse(sql: &str) -> Option<Vec<Statement>> {
    // The parser takes `COPY … FROM STDIN` only with a semicolon.
    let parsed = Parser::parse_sql(&PostgreSqlDialect {}, sql)
        .or_else(|_| Parser::parse_sql(&PostgreSqlDialect {}, &format!("{sql};")))
        .ok()?;
    let mut found = Vec::new();
    let _ = visit_statements(&parsed, |statement| {
        let mut tables = match statement {
            ast::Statement::Drop { names, .. } => names.iter().map(table_name).collect(),
            _ => Vec::new(),
        };
        let _ = visit_relations(statement, |name| {
            tables.push(table_name(name));
            ControlFlow::<()>::Continue(())
        });
        tables.dedup();
        let (verb, is_unbounded) = match statement {
            ast::Statement::Query(_) => ("SELECT".into(), false),
            ast::Statement::Delete(delete) => ("DELETE".into(), delete.selection.is_none()),
            ast::Statement::Update(update) => ("UPDATE".into(), update.selection.is_none()),
            other => {
                (other.to_string().split(' ').next().unwrap_or_default().to_uppercase(), false)
            }
        };
        found.push(Statement { verb, tables, is_unbounded });
        ControlFlow::<()>::Continue(())
    });
    Some(found)
}

/// What is too long to parse is understood only if it is one plain `INSERT`.
fn bulk_insert(sql: &str) -> Option<Vec<Statement>> {
    let mut tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize().ok()?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    tokens.pop_if(|last| *last == Token::SemiColon);
    let is = |token: &Token, keyword: &str| matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(keyword));
    let table = match &tokens[..] {
        [insert, into, Token::Word(_), Token::Period, Token::Word(table), ..]
        | [insert, into, Token::Word(table), ..]
            if is(insert, "INSERT") && is(into, "INTO") =>
        {
            table
        }
        _ => return None,
    };
    let is_plain = !tokens
        .iter()
        .any(|token| *token == Token::SemiColon || is(token, "SELECT") || is(token, "WITH"));
    let table =
        if table.quote_style.is_some() { table.value.clone() } else { table.value.to_lowercase() };
    is_plain.then(|| {
        vec![Statement { verb: "INSERT".into(), tables: vec![table], is_unbounded: false }]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_doubtful(sql: &str) -> bool {
        statements(sql).iter().any(|statement| statement.doubt().is_some())
    }

    #[test]
    fn destruction_is_found_wherever_it_is() {
        for sql in [
            "select 1; /* x */ drop table a",
            "TRUNCATE a",
            "update a set b = (select 1 where true)",
            "with gone as (delete from a returning *) select * from gone",
            "explain analyze delete from a",
            "prepare p as delete from a",
            "do $$ begin drop table a; end $$",
        ] {
            assert!(is_doubtful(sql), "{sql}");
        }
        for sql in [
            "",
            "select 'drop table a'",
            "delete from a where id = $1",
            "begin",
            "copy a from stdin",
            "create table a (b int)",
            "set x = 1",
        ] {
            assert!(!is_doubtful(sql), "{sql}");
        }
        assert_eq!(statements("DROP TABLE public.Users, \"B\"")[0].tables, ["users", "B"]);
    }

    #[test]
    fn no_length_overflows_the_stack() {
        assert!(!is_doubtful(&format!("select 1{}", "+1".repeat(60_000))));
        assert!(!is_doubtful(&format!("insert into a values (1){}", ",(1)".repeat(60_000))));
        assert!(is_doubtful(&format!(
            "insert into a values (1){}; drop table a",
            ",(1)".repeat(60_000)
        )));
        assert!(is_doubtful(&"(".repeat(60_000)));
    }
}
