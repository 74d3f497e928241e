//! What is known of one statement.

use super::cursor::Name;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statement {
    /// Its first keyword, in upper case. Empty if it cannot be read.
    pub verb: String,
    /// Where its verb is in the message, unless it is inside another statement.
    pub offset: Option<usize>,
    pub tables: Vec<String>,
    /// Whether it is a `DELETE` or `UPDATE` of every row.
    pub is_unbounded: bool,
    /// Whether it is a `COPY` into a table.
    pub copies_in: bool,
    /// Set if only the server can tell how many rows it changes.
    pub row_change: Option<RowChange>,
    /// The procedure that it calls, until its body has been added to the message.
    pub call: Option<Call>,
    /// For a `COMMIT` or `ROLLBACK` in procedural code, where the statement that runs it is.
    pub commits_within: Option<usize>,
    /// What it names after `IF EXISTS` or `IF NOT EXISTS`.
    pub may_be_missing: Vec<Object>,
    pub harms: Vec<Harm>,
    pub effects: Vec<Effect>,
}

impl Statement {
    /// Whether it may change data, a schema or a privilege.
    pub fn writes(&self) -> bool {
        const VERBS: [&str; 16] = [
            "INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "LOAD", "CALL", "TRUNCATE", "CREATE",
            "ALTER", "DROP", "RENAME", "COMMENT", "GRANT", "REVOKE", "REASSIGN",
        ];
        VERBS.contains(&self.verb.as_str()) || self.copies_in
    }

    /// Whether it may run a cascade, a trigger or a function.
    pub fn may_have_side_effects(&self) -> bool {
        const VERBS: [&str; 7] = ["SELECT", "INSERT", "UPDATE", "DELETE", "COPY", "DO", "EXPLAIN"];
        // What changes every row has been asked about.
        VERBS.contains(&self.verb.as_str()) && !self.is_unbounded
    }

    pub fn harm(&mut self, text: impl Into<String>, target: Object) {
        self.harms.push(Harm { text: text.into(), target });
    }

    /// For a statement that may not run even though its message succeeds.
    pub fn make_uncertain(&mut self) {
        self.effects.retain(|effect| !matches!(effect, Effect::Create(_)));
        if self.verb == "CREATE" {
            self.may_be_missing.clear();
        }
    }

    /// For a statement that the one at `offset` in the message runs.
    pub fn move_within(&mut self, offset: usize) {
        if let Some(change) = &mut self.row_change {
            change.offset = offset;
            change.is_indirect = true;
        }
        if let Some(call) = &mut self.call {
            call.offset = offset;
        }
        self.commits_within = self.commits_within.and(Some(offset));
    }

    /// Whether it may change which table a name stands for, or a table's keys.
    pub fn redefines(&self) -> bool {
        matches!(self.verb.as_str(), "CREATE" | "ALTER" | "DROP" | "RENAME")
    }

    /// Where the server has found nothing, nothing is lost, and what is created is the run's.
    pub fn assume_nothing_in(&mut self, object: &Object) {
        self.harms.retain(|harm| harm.target != *object);
        if self.verb == "CREATE" {
            self.effects.push(Effect::Create(object.clone()));
        }
    }
}

/// A `DELETE` or `UPDATE` whose text does not tell how many rows it changes.
#[derive(Clone, Debug, PartialEq)]
pub struct RowChange {
    /// Where its verb is in the message, or else the statement that runs it.
    pub offset: usize,
    pub tables: Vec<Object>,
    /// The columns of its one table whose values it lists. They may make up a unique key.
    pub pinned: Vec<PinnedColumn>,
    /// Whether another statement runs it, so that the server reports no count for it.
    pub is_indirect: bool,
}

impl RowChange {
    /// For a statement that may change any table, through code that the message does not hold.
    pub fn of_any_table(offset: usize) -> Self {
        Self { offset, tables: vec![Object::Unnamed], pinned: Vec::new(), is_indirect: true }
    }
}

/// A term such as `id = 7` or `id IN (?, ?)`, which every changed row must meet.
#[derive(Clone, Debug, PartialEq)]
pub struct PinnedColumn {
    pub name: String,
    pub values: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Number,
    /// A string or a parameter.
    Other,
    /// A variable, unless the table has a column of this name.
    Name(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub procedure: Name,
    /// Where the message has the `CALL`, or the statement that runs it.
    pub offset: usize,
}

/// A loss that a statement may cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Harm {
    /// As a phrase for a person.
    pub text: String,
    pub target: Object,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    /// Anything on the server.
    Server,
    /// Something in the current database that the statement does not name.
    Unnamed,
    /// Something outside all databases, such as a role.
    Global {
        kind: String,
        name: String,
    },
    Database(String),
    Schema(String),
    /// A table, a view or anything else in a schema.
    Member {
        kind: String,
        name: Name,
    },
    TemporaryTable(Name),
    /// Without a name, it stands for all the table's columns.
    Column {
        table: Name,
        name: Option<String>,
    },
}

/// What a statement changes, if it succeeds, that bears on later ones.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Create(Object),
    Remove(Object),
    Rename {
        from: Object,
        to: Object,
    },
    UseDatabase(String),
    /// Where unqualified names lead from now on, if that can be told.
    SearchPath(Option<String>),
    DiscardTemporary,
    Rollback,
}
