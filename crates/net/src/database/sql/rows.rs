//! How many rows a `DELETE` or `UPDATE` may change.

use std::ops::Range;

use super::cursor::Cursor;
use super::lexer::{Dialect, Lexer, Token, offset_in};
use super::statement::{Object, RowChange, Statement};
use super::{definitions, tables};

/// The most rows of the user's that one statement may change unasked.
pub const MAX_ROWS: u64 = 1000;
/// Columns that are taken to be unique, besides `user_id` in `users` and the like.
const KEYS: [&str; 4] = ["id", "uuid", "pk", "ctid"];
/// Migration tools keep one row in these, and update it with no `WHERE`.
const MIGRATION_TABLE_ENDINGS: [&str; 4] =
    ["migrations_lock", "schema_info", "schema_version", "alembic_version"];

/// `sql` is the message that the statement is in.
pub fn change(statement: &mut Statement, whole: Cursor<'_>, sql: &str) {
    let condition = whole.before(&["RETURNING"]).after(&["WHERE"]).before(&["ORDER", "LIMIT"]);
    statement.is_unbounded = is_always_true(condition);
    if !statement.is_unbounded && is_by_key(whole, condition) {
        return;
    }
    let mut targets = tables::named_in(whole.before(&["SET", "WHERE", "RETURNING"]));
    // In MySQL one statement can change several tables.
    if whole.dialect == Dialect::Postgres {
        targets.truncate(1);
    }
    if !statement.is_unbounded {
        let mut tables = Vec::from_iter(targets.into_iter().map(Some).map(definitions::table));
        if tables.is_empty() {
            tables.push(Object::Unnamed);
        }
        let offset = offset_in(sql, whole.rest[0]);
        statement.row_change = offset.map(|offset| RowChange { offset, tables });
        return;
    }
    let text = format!("{} without WHERE changes every row", statement.verb);
    if targets.is_empty() {
        statement.harm(&text, Object::Unnamed);
    }
    for target in targets {
        let table = &target[target.len() - 1];
        let is_bookkeeping = MIGRATION_TABLE_ENDINGS.iter().any(|ending| table.ends_with(ending));
        if !(is_bookkeeping && statement.verb == "UPDATE") {
            statement.harm(&text, definitions::table(Some(target)));
        }
    }
}

/// Query builders write `WHERE 1=1` or `WHERE true` when they are given no condition.
fn is_always_true(condition: Cursor<'_>) -> bool {
    let bare = condition.rest.iter().filter(|token| !matches!(token, Token::Sign(b'(' | b')')));
    match bare.take(4).collect::<Vec<_>>()[..] {
        [] => true,
        [only] => only.is_any(&["TRUE", "1"]),
        [left, Token::Sign(b'='), right] => left == right,
        _ => false,
    }
}

/// Whether the text alone shows that it stays within [`MAX_ROWS`].
fn is_by_key(whole: Cursor<'_>, condition: Cursor<'_>) -> bool {
    let limit = whole.after(&["LIMIT"]).identifier().and_then(|limit| limit.parse::<u64>().ok());
    if limit.is_some_and(|limit| limit <= MAX_ROWS) || condition.is_at(&["CURRENT"]) {
        return true;
    }
    // In a join, the key may be that of the other table.
    let named = tables::named_in(whole.before(&["WHERE"]));
    let [name] = &named[..] else { return false };
    let has_other_source = whole.after(&["SET"]).has(&["FROM"]) || whole.has(&["USING", "JOIN"]);
    !has_other_source && has_key(condition, &name[name.len() - 1])
}

/// Whether one of the terms that `AND` joins gives a key's values.
fn has_key(mut condition: Cursor<'_>, table: &str) -> bool {
    let mut inner = condition;
    if inner.eat_sign(b'(') && inner.until_closing_bracket().rest.len() + 1 == inner.rest.len() {
        condition = inner.until_closing_bracket();
    }
    let has_bar = condition.outer().any(|(_, token)| token == Token::Sign(b'|'));
    if has_bar || condition.has(&["OR", "XOR", "CASE"]) {
        return false;
    }
    while !condition.rest.is_empty() {
        if gives_key(condition.before(&["AND"]), table) {
            return true;
        }
        condition = condition.after(&["AND"]);
    }
    false
}

/// `id = VALUE`, or `id IN (VALUE, ...)`.
fn gives_key(mut term: Cursor<'_>, table: &str) -> bool {
    let Some(column) = term.name().and_then(|mut name| name.pop()) else { return false };
    let column = column.to_ascii_lowercase();
    let is_tables_own = |stem: &str| table == stem || table.strip_suffix('s') == Some(stem);
    if !KEYS.contains(&column.as_str()) && !column.strip_suffix("_id").is_some_and(is_tables_own) {
        return false;
    }
    if term.eat_sign(b'=') {
        return is_value(term);
    }
    if !term.eat("IN") || !term.eat_sign(b'(') {
        return false;
    }
    let list = term.until_closing_bracket();
    let values = list.items();
    list.rest.len() + 1 == term.rest.len()
        && values.len() as u64 <= MAX_ROWS
        && values.into_iter().all(is_value)
}

/// A number, a string or a parameter, perhaps with a cast.
fn is_value(value: Cursor<'_>) -> bool {
    let uncast = match value.rest {
        [uncast @ .., Token::Sign(b':'), Token::Sign(b':'), Token::Word(_)] => uncast,
        whole => whole,
    };
    match uncast {
        [Token::Word(number)] => number.bytes().all(|byte| byte.is_ascii_digit()),
        [Token::Text(_) | Token::Sign(b'?')] | [Token::Sign(b'$'), Token::Word(_)] => true,
        _ => false,
    }
}

/// For MySQL: a `SELECT` of the rows that the statement in `piece`, whose verb is at `offset`, would
/// change. It takes the same parameters. `bytes` are those that `sql` was decoded from.
pub fn selection(sql: &str, bytes: &[u8], piece: Range<usize>, offset: usize) -> Option<Vec<u8>> {
    let lexer = |text| Lexer::new(text, Dialect::Mysql, Dialect::Mysql.usual_backslash());
    let tokens = Vec::from_iter(lexer(&sql[offset..piece.end]));
    // An assignment in a condition must not run twice.
    if tokens.windows(2).any(|pair| pair == [Token::Sign(b':'), Token::Sign(b'=')]) {
        return None;
    }
    let whole = Cursor { rest: &tokens, dialect: Dialect::Mysql };
    // Each of these is given the keyword that starts a clause.
    let start = |clause: Cursor<'_>| clause.rest.first().and_then(|first| offset_in(sql, *first));
    let after = |clause: Cursor<'_>| match clause.rest.first()? {
        keyword @ Token::Word(word) => Some(offset_in(sql, *keyword)? + word.len()),
        _ => None,
    };
    let condition = whole.starting_at(&["WHERE"]);
    let head = whole.before(&["WHERE"]);
    let tables = if whole.is_at(&["UPDATE"]) {
        let modifiers =
            tokens[1..].iter().take_while(|each| each.is_any(&["LOW_PRIORITY", "IGNORE"]));
        after(whole.over(&tokens[modifiers.count()..]))?..start(head.starting_at(&["SET"]))?
    } else {
        // `USING` also starts the list of a join's columns.
        let using = head.before(&["JOIN"]).starting_at(&["USING"]);
        after(using).or(after(head.starting_at(&["FROM"])))?..start(condition)?
    };
    let end = start(condition.starting_at(&["RETURNING"])).unwrap_or(piece.end);
    let order = start(condition.starting_at(&["ORDER", "LIMIT"])).unwrap_or(end);
    let unused = head.after(&["SET"]).rest.iter().filter(|token| **token == Token::Sign(b'?'));
    let has_with = lexer(&sql[piece.clone()]).next().is_some_and(|first| first.is("WITH"));
    let parts: [&[u8]; 9] = [
        if has_with { &bytes[piece.start..offset] } else { b"" },
        b"SELECT 1 FROM ",
        bytes.get(tables)?,
        &[b" WHERE (1", " OR ? IS NULL".repeat(unused.count()).as_bytes()].concat(),
        b") AND (",
        bytes.get(after(condition)?..order)?,
        b"\n) ",
        bytes.get(order..end)?,
        // A plain read would fix the transaction's snapshot before the statement has its locks.
        b"\nFOR UPDATE",
    ];
    Some(parts.concat())
}
