//! What each statement in a piece of SQL does.
//!
//! This reads tokens, not a grammar. A grammar would reject whatever syntax it lacks, and each
//! server release adds some; the few phrases that destroy data are plain in the tokens.

mod catalog;
mod cursor;
mod definitions;
mod lexer;
mod pieces;
mod procedures;
mod rows;
mod side_effects;
mod statement;
mod table_keys;
mod tables;
#[cfg(test)]
mod tests;

pub use self::catalog::{Row, rows_past_limit};
use self::cursor::Cursor;
pub use self::cursor::Name;
pub use self::lexer::Dialect;
use self::lexer::{Backslash, Lexer, Token, offset_in, unquoted};
pub use self::pieces::pieces;
pub use self::rows::{MAX_ROWS, selection};
pub use self::side_effects::{QUERY as SIDE_EFFECTS_QUERY, SideEffects};
use self::statement::{Call, Statement};
pub use self::statement::{Effect, Object, RowChange};
pub use self::table_keys::TableKeys;

/// In one message. These limits bound the memory and time that judging takes.
const MAX_TOKENS: usize = 4 << 20;
const MAX_STATEMENTS: usize = 100_000;
const MAX_NESTING: usize = 16;
const MAX_LOOK_UPS: usize = 1000;
const MAX_PROCEDURES: usize = 100;

const QUERY_VERBS: &[&str] =
    &["SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "WITH", "VALUES", "TABLE"];
/// What is worth judging in procedural code.
const PROCEDURAL_VERBS: &[&str] = &[
    "SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "WITH", "DROP", "TRUNCATE", "ALTER", "CREATE",
    "COPY", "EXECUTE", "PREPARE", "RENAME", "GRANT", "REVOKE", "COMMENT",
];
/// What starts a piece of one of MariaDB's compound statements.
const COMPOUND_WORDS: &[&str] =
    &["BEGIN", "IF", "ELSE", "ELSEIF", "CASE", "WHEN", "WHILE", "FOR", "LOOP", "REPEAT", "DECLARE"];

/// One message's SQL.
pub struct Sql {
    /// It has the offsets of the message's bytes.
    pub text: String,
    pub dialect: Dialect,
    pub statements: Vec<Statement>,
    /// The calls whose procedures have been read.
    followed: Vec<Call>,
}

impl Sql {
    pub fn read(bytes: &[u8], dialect: Dialect) -> Self {
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text += chunk.valid();
            text.extend(chunk.invalid().iter().map(|_| '_'));
        }
        Self { statements: statements(&text, dialect), text, dialect, followed: Vec::new() }
    }

    /// A call whose procedure has not been read yet, with the query for its bodies.
    pub fn next_call(&mut self) -> Option<(Call, Option<String>)> {
        let mut calls = self.statements.iter_mut().filter_map(|statement| statement.call.take());
        let call = calls.find(|call| !self.followed.contains(call))?;
        self.followed.push(call.clone());
        let query = procedures::bodies_query(&call.procedure, self.dialect);
        Some((call, query.filter(|_| self.followed.len() <= MAX_PROCEDURES)))
    }

    /// Adds the statements of a called procedure, as if the message held them. `None` stands for a
    /// body that the server does not show.
    pub fn add_procedure(&mut self, call: &Call, body: Option<&str>) {
        let mut reader = Reader::new("", self.dialect, self.dialect.usual_backslash());
        match body {
            Some(body) => reader.read_each(body, Reader::procedural),
            // PostgreSQL can count what any procedure changes.
            None if self.dialect == Dialect::Postgres => {}
            None => reader.unreadable("it calls a procedure whose code reins cannot read"),
        }
        self.statements.extend(procedures::as_called(reader.found, call, self.dialect));
    }

    /// Has each statement that may set off one of these counted as one that may change any table.
    pub fn add_side_effects(&mut self, side_effects: &SideEffects) {
        if side_effects.is_empty() {
            return;
        }
        for statement in self.statements.iter_mut().filter(|each| each.may_have_side_effects()) {
            let Some(offset) = statement.offset else { continue };
            let lexer =
                Lexer::new(&self.text[offset..], self.dialect, self.dialect.usual_backslash());
            let tokens = Vec::from_iter(lexer.take_while(|token| *token != Token::Sign(b';')));
            if side_effects.may_follow(Cursor { rest: &tokens, dialect: self.dialect }) {
                statement.row_change = Some(RowChange::of_any_table(offset));
            }
        }
    }

    /// What to ask the server before the message is judged.
    pub fn look_ups(&self) -> Vec<LookUp> {
        let mut look_ups = Vec::new();
        for (index, statement) in self.statements.iter().enumerate() {
            for (object, query) in
                catalog::look_ups(statement, &self.statements[..index], self.dialect)
            {
                look_ups.push(LookUp { index, object, query });
            }
            // After these, a name may lead to something that it did not lead to before the message.
            let moves_names = statement.effects.iter().any(|effect| {
                matches!(
                    effect,
                    Effect::Rename { .. } | Effect::UseDatabase(_) | Effect::SearchPath(_)
                )
            });
            if moves_names || look_ups.len() > MAX_LOOK_UPS {
                break;
            }
        }
        look_ups
    }

    pub fn note_nothing_found(&mut self, look_up: &LookUp) {
        self.statements[look_up.index].assume_nothing_in(&look_up.object);
    }
}

/// A query about one object of one statement.
pub struct LookUp {
    index: usize,
    object: Object,
    pub query: String,
}

/// Every statement, also those inside another.
pub fn statements(sql: &str, dialect: Dialect) -> Vec<Statement> {
    let [usual, other] = match dialect {
        Dialect::Postgres => [Backslash::IsPlain, Backslash::Escapes],
        Dialect::Mysql => [Backslash::Escapes, Backslash::IsPlain],
    };
    let mut found = Reader::new(sql, dialect, usual).read();
    // A session can change what a backslash does, and with it where a string ends.
    if sql.contains("\\'") || sql.contains("\\\"") {
        let second = Reader { stops_at_error: true, ..Reader::new(sql, dialect, other) }.read();
        if second.len() > found.len() || !second.iter().zip(&found).all(|(a, b)| a.harms == b.harms)
        {
            found.extend(second);
            found.iter_mut().for_each(Statement::make_uncertain);
        }
    }
    found
}

struct Reader<'a> {
    /// The whole message.
    sql: &'a str,
    dialect: Dialect,
    backslash: Backslash,
    /// Whether to stop, as the server would, at a statement with an open bracket or string.
    stops_at_error: bool,
    nesting: usize,
    found: Vec<Statement>,
}

impl<'a> Reader<'a> {
    fn new(sql: &'a str, dialect: Dialect, backslash: Backslash) -> Self {
        Self { sql, dialect, backslash, stops_at_error: false, nesting: 0, found: Vec::new() }
    }

    fn read(mut self) -> Vec<Statement> {
        self.read_each(self.sql, Self::statement);
        // In MySQL a routine's body is not quoted, so its statements look like the message's own.
        let is_compound = |each: &Statement| each.verb == "END" || each.verb == "UNTIL";
        if self.dialect == Dialect::Mysql && self.found.iter().any(is_compound) {
            let verb = |each: Option<&Statement>| each.map(|each| each.verb.clone());
            let only_defines = verb(self.found.first()).is_some_and(|verb| verb == "CREATE")
                && verb(self.found.last()).is_some_and(|verb| verb == "END");
            for statement in &mut self.found {
                statement.make_uncertain();
                if only_defines {
                    (statement.row_change, statement.call) = (None, None);
                } else if let Some(change) = &mut statement.row_change {
                    change.is_indirect = true;
                }
            }
        }
        self.found
    }

    /// Calls `visit` with each piece between semicolons.
    fn read_each(&mut self, sql: &str, visit: fn(&mut Self, Cursor<'_>)) {
        let lexer = Lexer::new(sql, self.dialect, self.backslash);
        let tokens: Vec<_> = lexer.take(MAX_TOKENS + 1).collect();
        if tokens.len() > MAX_TOKENS {
            return self.unreadable("the SQL is too long to judge");
        }
        for piece in tokens.split(|token| *token == Token::Sign(b';')) {
            if self.stops_at_error && !is_well_formed(piece) {
                return;
            }
            if self.found.len() > MAX_STATEMENTS {
                return self.unreadable("there are too many statements to judge");
            }
            visit(self, Cursor { rest: piece, dialect: self.dialect });
        }
    }

    fn unreadable(&mut self, why: &str) {
        let mut statement = Statement::default();
        statement.harm(why, Object::Unnamed);
        self.found.push(statement);
    }

    /// Runs `read` one level deeper, and returns the statements that it found.
    fn nested(&mut self, read: impl FnOnce(&mut Self)) -> &mut [Statement] {
        let start = self.found.len();
        if self.nesting == MAX_NESTING {
            self.unreadable("the SQL is nested too deeply to judge");
        } else {
            self.nesting += 1;
            read(self);
            self.nesting -= 1;
        }
        &mut self.found[start..]
    }

    fn statement(&mut self, mut cursor: Cursor<'_>) {
        while cursor.eat_sign(b'(') {}
        let Some(Token::Word(first)) = cursor.rest.first() else { return };
        let mut statement = Statement { verb: first.to_ascii_uppercase(), ..Statement::default() };
        statement.offset = offset_in(self.sql, cursor.rest[0]).filter(|_| self.nesting == 0);
        statement.tables = tables::named_in(cursor).into_iter().filter_map(last_part).collect();
        let index = self.found.len();
        self.found.push(Statement::default());
        self.describe(&mut statement, cursor);
        if cursor.is_at(QUERY_VERBS) || cursor.is_at(&["COPY", "CREATE"]) {
            self.changes_in_brackets(cursor);
        }
        let mut seen = std::collections::HashSet::new();
        statement.tables.retain(|table| seen.insert(table.clone()));
        self.found[index] = statement;
    }

    fn describe(&mut self, statement: &mut Statement, whole: Cursor<'_>) {
        let is_mysql = self.dialect == Dialect::Mysql;
        let mut rest = whole.over(&whole.rest[1..]);
        let offset = offset_in(self.sql, whole.rest[0]).unwrap_or_default();
        let start = self.found.len();
        match statement.verb.as_str() {
            "DELETE" | "UPDATE" => rows::change(statement, whole, self.sql),
            "MERGE" => self.merge(statement, whole, offset),
            "CALL" => {
                statement.call = rest.name().map(|procedure| Call { procedure, offset });
                statement.row_change = (!is_mysql).then(|| RowChange::of_any_table(offset));
            }
            "DROP" => definitions::drop(statement, rest),
            "TRUNCATE" => definitions::truncate(statement, rest),
            "CREATE" => definitions::create(statement, rest),
            "ALTER" => definitions::alter(statement, rest),
            "RENAME" => definitions::rename_tables(statement, rest),
            "WITH" => {
                statement.verb = "SELECT".into();
                let main = main_query(rest);
                if !main.is_at(&["SELECT", "VALUES", "TABLE"]) {
                    self.nested(|this| this.statement(main));
                }
            }
            "TABLE" | "VALUES" => statement.verb = "SELECT".into(),
            "EXPLAIN" | "ANALYZE" | "DESCRIBE" | "DESC" => self.explain(whole),
            "PREPARE" if is_mysql => self.dynamic(rest.after(&["FROM"])),
            "EXECUTE" if rest.eat("IMMEDIATE") => self.dynamic(rest.before(&["USING"])),
            // What it runs was prepared earlier.
            "EXECUTE" if !is_mysql => statement.row_change = Some(RowChange::of_any_table(offset)),
            "PREPARE" if rest.eat("TRANSACTION") => statement.effects.push(Effect::Rollback),
            "PREPARE" => {
                for prepared in self.nested(|this| this.statement(rest.after(&["AS"]))) {
                    prepared.row_change = None;
                }
            }
            "DO" if !is_mysql => self.block(rest),
            "SET" if is_mysql && rest.eat("STATEMENT") => {
                self.nested(|this| this.statement(rest.after(&["FOR"])));
            }
            "COPY" if rest.after(&["FROM", "TO"]).is_at(&["PROGRAM"]) => {
                statement.harm("COPY runs a program on the server", Object::Server);
            }
            "COPY" => statement.copies_in = rest.has(&["FROM"]),
            "SHUTDOWN" => statement.harm("SHUTDOWN stops the server", Object::Server),
            "ROLLBACK" | "ABORT" if !is_mysql => statement.effects.push(Effect::Rollback),
            "USE" => statement.effects.extend(rest.identifier().map(Effect::UseDatabase)),
            "DISCARD" if !rest.is_at(&["PLANS", "SEQUENCES"]) => {
                statement.effects.push(Effect::DiscardTemporary);
            }
            _ if is_mysql && (whole.is_at(COMPOUND_WORDS) || rest.eat_sign(b':')) => {
                self.nested(|this| this.procedural(whole));
            }
            _ if !is_mysql => statement.effects.extend(search_path(whole)),
            _ => {}
        }
        // MySQL's `ANALYZE` runs its statement, whose rows can be counted beforehand as usual.
        let runs_others = match statement.verb.as_str() {
            "DO" | "EXECUTE" | "PREPARE" => true,
            verb => verb == "EXPLAIN" && !is_mysql,
        };
        if runs_others {
            self.found[start..].iter_mut().for_each(|inner| inner.move_within(offset));
        }
    }

    /// Finds the likes of `WITH gone AS (DELETE FROM t RETURNING *)`.
    fn changes_in_brackets(&mut self, mut cursor: Cursor<'_>) {
        while let Some(token) = cursor.advance() {
            if token != Token::Sign(b'(')
                || !cursor.is_at(&["WITH", "INSERT", "UPDATE", "DELETE", "MERGE"])
            {
                continue;
            }
            let inner = cursor.until_closing_bracket();
            cursor = cursor.over(&cursor.rest[inner.rest.len()..]);
            // `update` can also be the name of a column, and `insert` that of a function.
            if inner.has(&["AS", "INTO", "SET", "FROM"]) {
                let found = self.nested(|this| this.statement(inner));
                for change in found.iter_mut().filter_map(|each| each.row_change.as_mut()) {
                    change.is_indirect = true;
                }
            }
        }
    }

    fn merge(&mut self, statement: &mut Statement, whole: Cursor<'_>, offset: usize) {
        // The server's count includes the rows that it inserts.
        let tables = vec![definitions::table(tables::named_in(whole).into_iter().next())];
        statement.row_change = Some(RowChange { tables, ..RowChange::of_any_table(offset) });
        if !whole.rest.windows(2).any(|pair| pair[0].is("THEN") && pair[1].is("DELETE")) {
            return;
        }
        let mut deletion = Statement {
            verb: "DELETE".into(),
            tables: statement.tables.clone(),
            ..Statement::default()
        };
        let target = tables::named_in(whole).into_iter().next();
        deletion.harm("MERGE deletes rows", definitions::table(target));
        self.found.push(deletion);
    }

    /// Only with `ANALYZE` does the statement run.
    fn explain(&mut self, whole: Cursor<'_>) {
        let options = whole.before(&[QUERY_VERBS, &["CREATE"]].concat());
        let runs = options.rest.iter().any(|token| token.is_any(&["ANALYZE", "ANALYSE"]));
        let inner = whole.over(&whole.rest[options.rest.len()..]);
        if inner.is_at(&["TABLE"]) && self.dialect == Dialect::Mysql {
            return;
        }
        for statement in self.nested(|this| this.statement(inner)) {
            statement.effects.clear();
            statement.may_be_missing.clear();
            if !runs {
                statement.row_change = None;
                statement.harms.clear();
            }
        }
    }

    /// PostgreSQL's `DO`.
    fn block(&mut self, mut rest: Cursor<'_>) {
        let mut body = None;
        while let Some(token) = rest.advance() {
            if let Token::Text(text) = token {
                body = Some(unquoted(text));
            } else if token.is("LANGUAGE") && rest.identifier().as_deref() != Some("plpgsql") {
                return self.unreadable("DO runs code in a language that reins cannot read");
            }
        }
        let body = body.unwrap_or_default();
        for statement in self.nested(|this| this.read_each(&body, Self::procedural)) {
            statement.make_uncertain();
        }
    }

    /// A piece of procedural code: any `IF ... THEN` or `LOOP`, and then at most one statement.
    fn procedural(&mut self, piece: Cursor<'_>) {
        if procedures::ends_transaction(piece) {
            self.found.push(Statement { commits_within: Some(0), ..Statement::default() });
        }
        if !piece.has(PROCEDURAL_VERBS) {
            return self.statement(piece.starting_at(&["CALL"]));
        }
        let mut start = piece.starting_at(PROCEDURAL_VERBS);
        let is_loop_over_query = piece.before(PROCEDURAL_VERBS).has(&["FOR"]);
        let head = if is_loop_over_query { start.before(&["LOOP", "DO"]) } else { start };
        start = start.over(&start.rest[head.rest.len()..]);
        if head.is_at(&["EXECUTE"]) && self.dialect == Dialect::Postgres {
            self.dynamic(head.after(&["EXECUTE"]).before(&["INTO", "USING"]));
        } else {
            self.statement(head);
        }
        if !start.rest.is_empty() {
            self.nested(|this| this.procedural(start));
        }
    }

    /// SQL that the server puts together from strings, as in `'DROP TABLE ' || name`.
    fn dynamic(&mut self, mut expression: Cursor<'_>) {
        let is_template = expression.is_at(&["format"]);
        expression.skip(&["format", "concat"]);
        expression.eat_sign(b'(');
        if is_template {
            expression = expression.items()[0];
        }
        let mut sql = String::new();
        for token in expression.rest {
            match token {
                Token::Text(text) => sql += &unquoted(text),
                Token::Word(_) | Token::Label(_) | Token::Quoted(_) => sql += "%s",
                Token::Sign(_) | Token::Unterminated => {}
            }
        }
        if !sql.trim_start().starts_with(|first: char| first.is_ascii_alphabetic()) {
            return self.unreadable("it runs SQL that is only put together on the server");
        }
        for statement in self.nested(|this| this.read_each(&sql, Self::statement)) {
            statement.make_uncertain();
        }
    }
}

fn last_part(mut name: Name) -> Option<String> {
    name.pop()
}

fn is_well_formed(tokens: &[Token<'_>]) -> bool {
    let count = |sign| tokens.iter().filter(|token| **token == Token::Sign(sign)).count();
    count(b'(') == count(b')') && tokens.last() != Some(&Token::Unterminated)
}

/// What follows the list of a `WITH`.
fn main_query(list: Cursor<'_>) -> Cursor<'_> {
    // The first word of an item is its name, which may look like a verb.
    let last_item = list.outer().find(|(index, token)| {
        let previous = index.checked_sub(1).map(|index| list.rest[index]);
        token.is_any(QUERY_VERBS)
            && previous.is_some_and(|each| each != Token::Sign(b',') && !each.is("RECURSIVE"))
    });
    list.over(&list.rest[last_item.map_or(list.rest.len(), |(index, _)| index)..])
}

/// The effect of `SET search_path`, and of the other ways to change it.
fn search_path(mut cursor: Cursor<'_>) -> Option<Effect> {
    let names_it =
        |token: &Token<'_>| token.is("search_path") || *token == Token::Text("'search_path'");
    if !cursor.eat("SET") {
        return cursor.rest.iter().any(names_it).then_some(Effect::SearchPath(None));
    }
    let is_local = cursor.eat("LOCAL");
    cursor.eat("SESSION");
    if !cursor.eat("search_path") && !cursor.eat("SCHEMA") {
        return None;
    }
    cursor.eat("TO");
    cursor.eat_sign(b'=');
    if is_local || cursor.eat("DEFAULT") {
        return Some(Effect::SearchPath(None));
    }
    let mut schemas = cursor.items().into_iter().filter_map(|mut item| item.identifier());
    Some(Effect::SearchPath(schemas.find(|schema| schema != "$user")))
}
