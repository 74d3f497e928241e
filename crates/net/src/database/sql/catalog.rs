//! Queries that tell whether a statement has anything of the user's to lose.

use super::lexer::Dialect;
use super::statement::{Object, Statement};

/// golang-migrate keeps one row here, which it replaces. Other tools keep their whole history.
const VERSION_TABLE: &str = "schema_migrations";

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
    let quote = if dialect == Dialect::Postgres { "\"" } else { "`" };
    let parts = name.iter().map(|part| Some(literal(part)?.replace('\'', quote)));
    let table = parts.collect::<Option<Vec<_>>>()?.join(".");
    Some(format!("SELECT 1 FROM {table} LIMIT 1 OFFSET 1"))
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
            let (database, table) = match &name[..] {
                [table] => ("DATABASE()".into(), literal(table)?),
                [database, table] => (literal(database)?, literal(table)?),
                _ => return None,
            };
            format!(
                "information_schema.tables WHERE table_schema = {database} AND LOWER(table_name) = LOWER({table})"
            )
        }
        _ => return None,
    };
    Some(format!("SELECT 1 FROM {source}"))
}

/// `None` for a name whose spelling depends on the session's encoding or escapes.
fn literal(name: &str) -> Option<String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    is_plain.then(|| format!("'{name}'"))
}
