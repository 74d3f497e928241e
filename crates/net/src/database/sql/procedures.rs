//! What a `CALL` runs: the body of a procedure, which only the server has.

use super::catalog::{literal, mysql_place};
use super::cursor::{Cursor, Name};
use super::lexer::Dialect;
use super::statement::{Call, Effect, Object, Statement};

/// Gives a row with the body of each procedure that the name may stand for. A body that the user
/// may not see is empty.
pub fn bodies_query(procedure: &Name, dialect: Dialect) -> Option<String> {
    Some(match dialect {
        Dialect::Postgres => format!(
            "SELECT prosrc FROM pg_catalog.pg_proc WHERE proname = {}",
            literal(procedure.last()?)?
        ),
        Dialect::Mysql => {
            let (database, name) = mysql_place(procedure)?;
            format!(
                "SELECT routine_definition AS c1 FROM information_schema.routines \
                 WHERE routine_type = 'PROCEDURE' AND routine_schema = {database} AND routine_name = {name}"
            )
        }
    })
}

/// The statements of a body, as far as they bear on the message that calls it.
pub fn as_called(mut body: Vec<Statement>, call: &Call, dialect: Dialect) -> Vec<Statement> {
    let effects = body.iter().flat_map(|statement| &statement.effects);
    let work_tables = Vec::from_iter(effects.filter_map(|effect| match effect {
        Effect::Create(Object::TemporaryTable(name)) => Some(name.clone()),
        _ => None,
    }));
    let is_work_table = |object: &Object| matches!(object, Object::Member { name, .. } if work_tables.contains(name));
    for statement in &mut body {
        statement.make_uncertain();
        statement.move_within(call.offset);
        statement.harms.retain(|harm| !is_work_table(&harm.target));
        statement.row_change.take_if(|change| change.tables.iter().all(is_work_table));
        if let ([database, _], Dialect::Mysql) = (&call.procedure[..], dialect) {
            qualify(statement, database);
        }
    }
    body
}

/// In MySQL a procedure's names are those of its own database.
fn qualify(statement: &mut Statement, database: &str) {
    let changed = statement.row_change.iter_mut().flat_map(|change| &mut change.tables);
    let objects = changed.chain(statement.harms.iter_mut().map(|harm| &mut harm.target));
    let members = objects.filter_map(|object| match object {
        Object::Member { name, .. } => Some(name),
        _ => None,
    });
    let called = statement.call.iter_mut().map(|call| &mut call.procedure);
    for name in members.chain(called).filter(|name| name.len() == 1) {
        name.insert(0, database.to_owned());
    }
}

/// Whether a piece of procedural code ends with `COMMIT` or `ROLLBACK`.
pub fn ends_transaction(piece: Cursor<'_>) -> bool {
    let mut words = piece.rest.iter().rev().skip_while(|word| word.is_any(&["AND", "NO", "CHAIN"]));
    words.next().is_some_and(|last| last.is_any(&["COMMIT", "ROLLBACK"]))
}
