//! Queries that tell whether a statement has anything of the user's to lose.

use super::cursor::Name;
use super::lexer::Dialect;
use super::rows::MAX_ROWS;
use super::statement::{Object, Statement};

/// golang-migrate keeps one row here, which it replaces. Other tools keep their whole history.
const VERSION_TABLE: &str = "schema_migrations";

/// One row of the answer to a query of reins's own. A null is empty.
pub type Row = Vec<String>;

/// Objects of the statement, each with a `SELECT` that gives no rows if there is nothing to lose.
pub fn look_ups(
    statement: &Statement,
    earlier: &[Statement],
    dialect: Dialect,
) -> Vec<(Object, String)> {
    let mut found = Vec::new();
    for object in &statement.may_be_missing {
        found.extend(existence(object, dialect).map(|query| (object.clone(), query)));
    }
    let empties = statement.verb == "TRUNCATE" || statement.verb == "DELETE";
    // An earlier statement may make the table, and a query that fails aborts the transaction.
    if empties && earlier.iter().all(|each| each.verb == "BEGIN") {
        for object in statement.harms.iter().map(|harm| &harm.target) {
            found.extend(second_version(object, dialect).map(|query| (object.clone(), query)));
        }
    }
    found
}

fn second_version(object: &Object, dialect: Dialect) -> Option<String> {
    let Object::Member { name, .. } = object else { return None };
    if name.last()? != VERSION_TABLE {
        return None;
    }
    row_after(1, name, dialect)
}

/// A `SELECT` that gives a row if the table has more than [`MAX_ROWS`].
pub fn rows_past_limit(table: &Name, dialect: Dialect) -> Option<String> {
    row_after(MAX_ROWS, table, dialect)
}

fn row_after(count: u64, name: &Name, dialect: Dialect) -> Option<String> {
    let quote = if dialect == Dialect::Postgres { "\"" } else { "`" };
    let parts = name.iter().map(|part| Some(literal(part)?.replace('\'', quote)));
    let table = parts.collect::<Option<Vec<_>>>()?.join(".");
    Some(format!("SELECT 1 AS c1 FROM {table} LIMIT 1 OFFSET {count}"))
}

/// In PostgreSQL, one of the same name in any schema counts, since the search path is not known for sure.
fn existence(object: &Object, dialect: Dialect) -> Option<String> {
    let source = match (object, dialect) {
        (Object::Database(name), Dialect::Postgres) => {
            format!("pg_catalog.pg_database WHERE datname = {}", literal(name)?)
        }
        (Object::Schema(name), Dialect::Postgres) => {
            format!("pg_catalog.pg_namespace WHERE nspname = {}", literal(name)?)
        }
        (Object::Member { kind, name }, Dialect::Postgres)
            if matches!(kind.as_str(), "TABLE" | "VIEW" | "INDEX" | "SEQUENCE") =>
        {
            format!("pg_catalog.pg_class WHERE relname = {}", literal(name.last()?)?)
        }
        (Object::Database(name), Dialect::Mysql) => {
            format!(
                "information_schema.schemata WHERE LOWER(schema_name) = LOWER({})",
                literal(name)?
            )
        }
        (Object::Member { kind, name }, Dialect::Mysql) if kind == "TABLE" || kind == "VIEW" => {
            let (database, table) = mysql_place(name)?;
            format!(
                "information_schema.tables WHERE table_schema = {database} AND LOWER(table_name) = LOWER({table})"
            )
        }
        _ => return None,
    };
    Some(format!("SELECT 1 AS c1 FROM {source}"))
}

/// Expressions for the database of a table or a procedure, and for its own name.
pub fn mysql_place(name: &Name) -> Option<(String, String)> {
    match &name[..] {
        [member] => Some(("DATABASE()".into(), literal(member)?)),
        [database, member] => Some((literal(database)?, literal(member)?)),
        _ => None,
    }
}

/// `None` for a name whose spelling depends on the session's encoding or escapes.
pub fn literal(name: &str) -> Option<String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    is_plain.then(|| format!("'{name}'"))
}
