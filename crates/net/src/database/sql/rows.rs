//! How many rows a `DELETE` or `UPDATE` may change.

use std::ops::Range;

use super::cursor::Cursor;
use super::lexer::{Dialect, Lexer, Token, offset_in};
use super::statement::{Object, PinnedColumn, RowChange, Statement, Value};
use super::{definitions, tables};

/// The most rows of the user's that one statement may change unasked.
pub const MAX_ROWS: u64 = 1000;
/// Migration tools keep one row in these, and update it with no `WHERE`.
const MIGRATION_TABLE_ENDINGS: [&str; 4] =
    ["migrations_lock", "schema_info", "schema_version", "alembic_version"];

/// `sql` is the message that the statement is in.
pub fn change(statement: &mut Statement, whole: Cursor<'_>, sql: &str) {
    let condition = whole.before(&["RETURNING"]).after(&["WHERE"]).before(&["ORDER", "LIMIT"]);
    statement.is_unbounded = is_always_true(condition);
    if !statement.is_unbounded && is_limited(whole, condition) {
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
        let offset = offset_in(sql, whole.rest[0]).unwrap_or_default();
        let pinned = if has_one_table(whole) { pinned_by(condition) } else { Vec::new() };
        statement.row_change = Some(RowChange { offset, tables, pinned, is_indirect: false });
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
fn is_limited(whole: Cursor<'_>, condition: Cursor<'_>) -> bool {
    let limit = whole.after(&["LIMIT"]).identifier().and_then(|limit| limit.parse::<u64>().ok());
    limit.is_some_and(|limit| limit <= MAX_ROWS) || condition.is_at(&["CURRENT"])
}

/// In a join, a key may be that of the other table.
fn has_one_table(whole: Cursor<'_>) -> bool {
    let has_other_source = whole.after(&["SET"]).has(&["FROM"]) || whole.has(&["USING", "JOIN"]);
    !has_other_source && tables::named_in(whole.before(&["WHERE"])).len() == 1
}

/// The columns whose values the terms that `AND` joins give.
fn pinned_by(mut condition: Cursor<'_>) -> Vec<PinnedColumn> {
    let mut inner = condition;
    if inner.eat_sign(b'(') && inner.until_closing_bracket().rest.len() + 1 == inner.rest.len() {
        condition = inner.until_closing_bracket();
    }
    let has_bar = condition.outer().any(|(_, token)| token == Token::Sign(b'|'));
    let mut pinned = Vec::new();
    if has_bar || condition.has(&["OR", "XOR", "CASE"]) {
        return pinned;
    }
    while !condition.rest.is_empty() {
        pinned.extend(pinned_column(condition.before(&["AND"])));
        condition = condition.after(&["AND"]);
    }
    pinned
}

/// `id = VALUE`, or `id IN (VALUE, ...)`.
fn pinned_column(mut term: Cursor<'_>) -> Option<PinnedColumn> {
    let name = term.name()?.pop()?;
    if term.eat_sign(b'=') {
        return Some(PinnedColumn { name, values: vec![value(term)?] });
    }
    if !term.eat("IN") || !term.eat_sign(b'(') {
        return None;
    }
    let list = term.until_closing_bracket();
    let values = list.items().into_iter().map(value).collect::<Option<_>>()?;
    (list.rest.len() + 1 == term.rest.len()).then_some(PinnedColumn { name, values })
}

/// A number, a string, a parameter or a variable, perhaps with a cast.
fn value(value: Cursor<'_>) -> Option<Value> {
    let uncast = match value.rest {
        [uncast @ .., Token::Sign(b':'), Token::Sign(b':'), Token::Word(_)] => uncast,
        whole => whole,
    };
    match uncast {
        [Token::Word(number)] if number.bytes().all(|byte| byte.is_ascii_digit()) => {
            Some(Value::Number)
        }
        [Token::Word(name)] => Some(Value::Name((*name).to_owned())),
        [Token::Text(_) | Token::Sign(b'?')] | [Token::Sign(b'$'), Token::Word(_)] => {
            Some(Value::Other)
        }
        _ => None,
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
