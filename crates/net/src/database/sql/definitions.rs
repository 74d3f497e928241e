//! `CREATE`, `ALTER`, `DROP`, `TRUNCATE` and `RENAME`. Each function starts after the verb.

use super::cursor::{Cursor, Name};
use super::lexer::{Dialect, Token};
use super::statement::{Effect, Object, Statement};

/// Kinds of object that have a name of their own in a schema.
const MEMBER_KINDS: &[&str] = &[
    "TABLE",
    "VIEW",
    "INDEX",
    "SEQUENCE",
    "TYPE",
    "DOMAIN",
    "FUNCTION",
    "PROCEDURE",
    "TRIGGER",
    "POLICY",
    "RULE",
    "EVENT",
    "EXTENSION",
];
/// Kinds that belong to no one database.
const GLOBAL_KINDS: &[&str] = &["ROLE", "USER", "GROUP", "TABLESPACE", "OWNED", "SUBSCRIPTION"];
const MODIFIERS: &[&str] =
    &["GLOBAL", "LOCAL", "UNLOGGED", "UNIQUE", "MATERIALIZED", "RECURSIVE", "ONLINE", "IGNORE"];
/// What `ALTER TABLE` can add or drop that holds no data.
const NOT_COLUMNS: &[&str] = &["CONSTRAINT", "PRIMARY", "FOREIGN", "CHECK", "UNIQUE"];
const NOT_COLUMNS_IN_MYSQL: &[&str] = &["INDEX", "KEY", "FULLTEXT", "SPATIAL"];

pub fn table(name: Option<Name>) -> Object {
    object("TABLE", name)
}

fn object(kind: &str, name: Option<Name>) -> Object {
    let is_global = GLOBAL_KINDS.contains(&kind);
    let Some(name) = name else {
        return if is_global || kind == "DATABASE" { Object::Server } else { Object::Unnamed };
    };
    match kind {
        "DATABASE" => Object::Database(name.join(".")),
        "SCHEMA" => Object::Schema(name.join(".")),
        "USER" | "GROUP" => Object::Global { kind: "ROLE".into(), name: name.join(".") },
        _ if is_global => Object::Global { kind: kind.into(), name: name.join(".") },
        _ if MEMBER_KINDS.contains(&kind) => Object::Member { kind: kind.into(), name },
        _ => Object::Unnamed,
    }
}

/// Reads the likes of `MATERIALIZED VIEW`.
fn kind(cursor: &mut Cursor<'_>) -> String {
    cursor.skip(MODIFIERS);
    let Some(Token::Word(word)) = cursor.advance() else { return String::new() };
    cursor.skip(&["CONCURRENTLY"]);
    match (word.to_ascii_uppercase().as_str(), cursor.dialect) {
        ("SCHEMA", Dialect::Mysql) => "DATABASE".into(),
        ("TABLES", _) => "TABLE".into(),
        (other, _) => other.into(),
    }
}

pub fn create(statement: &mut Statement, mut rest: Cursor<'_>) {
    let replaces = rest.eat("OR REPLACE");
    rest.skip(MODIFIERS);
    let is_temporary = rest.eat("TEMPORARY") || rest.eat("TEMP");
    let kind = kind(&mut rest);
    let may_exist = rest.eat("IF NOT EXISTS");
    // These have no name of their own here.
    if rest.is_at(&["ON", "AUTHORIZATION", "MAPPING"]) {
        return;
    }
    let Some(name) = rest.name() else { return };
    if is_temporary {
        // After the commit, the name would lead to a lasting table again.
        if kind == "TABLE" && !rest.after(&["COMMIT"]).is_at(&["DROP"]) {
            statement.effects.push(Effect::Create(Object::TemporaryTable(name)));
        }
        return;
    }
    let created = object(&kind, Some(name));
    if replaces && (kind == "TABLE" || kind == "DATABASE") {
        statement.harm(format!("CREATE OR REPLACE {kind} destroys data"), created);
    } else if may_exist {
        statement.may_be_missing.push(created);
    } else if !replaces && created != Object::Unnamed {
        statement.effects.push(Effect::Create(created));
    }
}

pub fn drop(statement: &mut Statement, mut rest: Cursor<'_>) {
    if rest.is_at(&["PREPARE"]) {
        return;
    }
    let is_temporary = rest.eat("TEMPORARY");
    let kind = kind(&mut rest);
    let may_be_missing = rest.eat("IF EXISTS");
    let parent = rest.after(&["ON"]).name();
    for mut item in rest.items() {
        let name = item.name();
        statement.tables.extend(name.as_ref().and_then(|name| name.last().cloned()));
        if is_temporary {
            statement.effects.extend(name.map(Object::TemporaryTable).map(Effect::Remove));
        } else if parent.is_some() {
            statement.harm("DROP destroys data", table(parent.clone()));
        } else {
            let dropped = object(&kind, name);
            statement.harm("DROP destroys data", dropped.clone());
            if may_be_missing {
                statement.may_be_missing.push(dropped.clone());
            }
            statement.effects.push(Effect::Remove(dropped));
        }
    }
}

pub fn truncate(statement: &mut Statement, mut rest: Cursor<'_>) {
    rest.eat("TABLE");
    if rest.has(&["CASCADE"]) {
        statement.harm(
            "TRUNCATE with CASCADE also empties tables that it does not name",
            Object::Unnamed,
        );
    }
    for mut item in rest.items() {
        item.eat("ONLY");
        statement.harm("TRUNCATE destroys data", table(item.name()));
    }
}

pub fn alter(statement: &mut Statement, mut rest: Cursor<'_>) {
    let kind = kind(&mut rest);
    rest.eat("IF EXISTS");
    rest.eat("ONLY");
    let Some(name) = rest.name() else {
        // The table's name is put together when the statement runs.
        let drops = rest.items().into_iter().map(|action| action.starting_at(&["DROP"]));
        if kind == "TABLE" && drops.into_iter().any(|mut each| each.eat("DROP COLUMN")) {
            statement.harm("dropping a column destroys data", Object::Unnamed);
        }
        return;
    };
    rest.eat_sign(b'*');
    for mut action in rest.items() {
        if let Some(new_name) = new_name(&name, action) {
            let from = object(&kind, Some(name.clone()));
            statement.effects.push(Effect::Rename { from, to: object(&kind, Some(new_name)) });
        } else if kind == "TABLE" {
            alter_table(statement, &name, action);
        } else if action.eat("DROP ATTRIBUTE") {
            statement
                .harm("dropping an attribute destroys data", object(&kind, Some(name.clone())));
        }
    }
}

/// The name that an action gives to the altered object itself.
fn new_name(old: &Name, mut action: Cursor<'_>) -> Option<Name> {
    let (last, qualifiers) = old.split_last()?;
    if action.eat("SET SCHEMA") {
        return Some(vec![action.identifier()?, last.clone()]);
    }
    if !action.eat("RENAME") {
        return None;
    }
    match action.dialect {
        Dialect::Postgres if action.is_at(&["TO"]) => {
            Some([qualifiers, &action.after(&["TO"]).name()?].concat())
        }
        Dialect::Mysql if !action.is_at(&["COLUMN", "INDEX", "KEY"]) => {
            action.skip(&["TO", "AS"]);
            action.name()
        }
        _ => None,
    }
}

fn alter_table(statement: &mut Statement, name: &Name, mut action: Cursor<'_>) {
    let column = |column| Object::Column { table: name.clone(), name: column };
    let Some(verb) = action.advance() else { return };
    let is_mysql = action.dialect == Dialect::Mysql;
    if action.is_at(NOT_COLUMNS) || is_mysql && action.is_at(NOT_COLUMNS_IN_MYSQL) {
        return;
    }
    if is_mysql
        && action.is_at(&["PARTITION", "TABLESPACE"])
        && verb.is_any(&["DROP", "TRUNCATE", "DISCARD"])
    {
        return statement.harm("removing a partition destroys data", table(Some(name.clone())));
    }
    action.eat("COLUMN");
    if verb.is("DROP") {
        action.eat("IF EXISTS");
        let dropped = column(action.identifier());
        statement.harm("dropping a column destroys data", dropped.clone());
        statement.effects.push(Effect::Remove(dropped));
    } else if verb.is("ADD") && !action.is_at(&["IF"]) {
        let added = action.identifier().map(|added| column(Some(added)));
        statement.effects.extend(added.map(Effect::Create));
    } else if verb.is_any(&["RENAME", "CHANGE"]) {
        statement.effects.push(Effect::Remove(column(None)));
    } else if verb.is_any(&["ATTACH", "EXCHANGE"]) {
        // Another table's rows become part of this one.
        let other = if verb.is("ATTACH") { "PARTITION" } else { "TABLE" };
        let from = table(action.after(&[other]).name());
        statement.effects.push(Effect::Rename { from, to: column(Some(String::new())) });
    }
}

/// MySQL's `RENAME TABLE a TO b, c TO d`.
pub fn rename_tables(statement: &mut Statement, mut rest: Cursor<'_>) {
    let kind = kind(&mut rest);
    rest.eat("IF EXISTS");
    for mut item in rest.items() {
        let from = object(&kind, item.name());
        statement
            .effects
            .push(Effect::Rename { from, to: object(&kind, item.after(&["TO"]).name()) });
    }
}
