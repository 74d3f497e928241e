//! What is known of one statement.

use super::cursor::Name;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statement {
    /// Its first keyword, in upper case. Empty if it cannot be read.
    pub verb: String,
    pub tables: Vec<String>,
    /// Whether it is a `DELETE` or `UPDATE` of every row.
    pub is_unbounded: bool,
    /// Whether it is a `COPY` into a table.
    pub copies_in: bool,
    /// Set if only the server can tell how many rows it changes.
    pub row_change: Option<RowChange>,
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

    /// Where the server has found nothing, nothing is lost, and what is created is the run's.
    pub fn assume_nothing_in(&mut self, object: &Object) {
        self.harms.retain(|harm| harm.target != *object);
        if self.verb == "CREATE" {
            self.effects.push(Effect::Create(object.clone()));
        }
    }
}

/// A `DELETE` or `UPDATE` that picks its rows by something other than a key.
#[derive(Clone, Debug, PartialEq)]
pub struct RowChange {
    /// Where its verb is in the message.
    pub offset: usize,
    pub tables: Vec<Object>,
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
