//! Remembers which databases, tables and columns the run created, since it may destroy those.
//!
//! A creation counts only once the server has confirmed it, and its transaction has not been rolled
//! back. Wherever that is in doubt the object is forgotten, and destroying it asks.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::counted::Counted;
use super::sql::{Effect, Name, Object};

const MAX_OBJECTS: usize = 100_000;
const MAX_UNANSWERED: usize = 1 << 20;
/// Schemas that no user can name.
const TEMPORARY_SCHEMA: &str = "\0temporary";
const UNKNOWN_SCHEMA: &str = "\0unknown";

/// A database, a schema in it, an object in that, and so on. Whoever owns one owns all beneath it.
pub type Path = Vec<String>;

/// What the run created on one server.
#[derive(Default)]
pub struct Created(BTreeSet<Path>);

impl Created {
    fn apply(&mut self, change: &Change) {
        match change {
            Change::Create(path) if self.0.len() < MAX_OBJECTS => _ = self.0.insert(path.clone()),
            Change::Forget(path) => {
                let from_here = self.0.range(path.clone()..);
                let beneath: Vec<_> =
                    from_here.take_while(|each| each.starts_with(path)).cloned().collect();
                for each in beneath {
                    self.0.remove(&each);
                }
            }
            _ => {}
        }
    }
}

#[derive(Clone, Debug)]
enum Change {
    Create(Path),
    Forget(Path),
    Rollback,
}

/// Where unqualified names lead.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub database: String,
    /// `None` for MySQL, where a table's qualifier is its database.
    pub schema: Option<String>,
}

impl Location {
    /// `schema` is `None` if it cannot be told.
    pub fn in_postgres(database: String, schema: Option<String>) -> Self {
        Self { database, schema: Some(schema.unwrap_or_else(|| UNKNOWN_SCHEMA.into())) }
    }
}

/// What some statements will change if they succeed.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    changes: Vec<Change>,
    location: Option<Location>,
    discards_temporary: bool,
    statement_count: usize,
    /// What they may destroy only because the run created it.
    relied_on: Vec<Path>,
    pub counted: Vec<Counted>,
}

impl Plan {
    /// For a command that starts the session afresh, perhaps somewhere else.
    pub fn reset(location: Option<Location>) -> Self {
        Self { location, discards_temporary: true, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
            && self.location.is_none()
            && self.relied_on.is_empty()
            && self.counted.is_empty()
            && !self.discards_temporary
    }
}

/// The statements that the server answers together, stopping at the first error.
#[derive(Default)]
struct Batch {
    changes: Vec<Change>,
    statement_count: usize,
    /// Where the session was, if the batch moves it.
    earlier_location: Option<Location>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transaction {
    Open,
    Closed,
}

/// One session's view of what the run owns.
pub struct Ledger {
    pub location: Location,
    shared: Arc<Mutex<Created>>,
    temporary: Created,
    /// Confirmed by the server, in a transaction that is still open.
    uncommitted: Vec<Change>,
    unanswered: VecDeque<Batch>,
    /// As of the latest answer.
    transaction: Transaction,
    /// The batch that the client is still adding to.
    open: Batch,
}

impl Ledger {
    pub fn new(location: Location, shared: Arc<Mutex<Created>>) -> Self {
        Self {
            location,
            shared,
            temporary: Created::default(),
            uncommitted: Vec::new(),
            unanswered: VecDeque::new(),
            transaction: Transaction::Closed,
            open: Batch::default(),
        }
    }

    /// Notes that the planned statements are on their way to the server.
    pub fn send(&mut self, plan: &Plan) -> io::Result<()> {
        if self.open.changes.len() > MAX_UNANSWERED {
            return Err(io::Error::other("too many statements await an answer"));
        }
        self.open.changes.extend_from_slice(&plan.changes);
        self.open.statement_count += plan.statement_count;
        if plan.discards_temporary {
            self.temporary = Created::default();
            self.open.changes.push(Change::Forget(vec![
                self.location.database.clone(),
                TEMPORARY_SCHEMA.into(),
            ]));
        }
        if let Some(location) = &plan.location {
            let earlier = std::mem::replace(&mut self.location, location.clone());
            self.open.earlier_location.get_or_insert(earlier);
        }
        Ok(())
    }

    /// Notes that the server will give one answer for all that was sent since the last call.
    pub fn end_batch(&mut self) -> io::Result<()> {
        if self.unanswered.len() > MAX_UNANSWERED {
            return Err(io::Error::other("too many statements await an answer"));
        }
        self.unanswered.push_back(std::mem::take(&mut self.open));
        Ok(())
    }

    pub fn awaits_answer(&self) -> bool {
        !self.unanswered.is_empty()
    }

    /// Whether the session is known to be outside any transaction.
    pub fn is_idle(&self) -> bool {
        self.transaction == Transaction::Closed && !self.awaits_answer()
    }

    /// Notes the server's answer to the oldest batch.
    pub fn settle(&mut self, outcome: Outcome, transaction: Transaction) {
        self.transaction = transaction;
        let Some(mut batch) = self.unanswered.pop_front() else { return };
        if outcome == Outcome::Failed {
            self.undo_move(&batch);
            // One statement that fails changes nothing. Of several, any may have taken effect.
            if batch.statement_count <= 1 {
                batch.changes.clear();
            }
            batch.changes.push(Change::Rollback);
        }
        for change in batch.changes {
            match change {
                Change::Rollback => {
                    self.uncommitted.retain(|each| !matches!(each, Change::Create(_)))
                }
                Change::Create(_) if self.uncommitted.len() >= MAX_OBJECTS => {}
                change => self.uncommitted.push(change),
            }
        }
        if transaction == Transaction::Closed || self.uncommitted.len() > 2 * MAX_OBJECTS {
            for change in std::mem::take(&mut self.uncommitted) {
                if transaction == Transaction::Closed || matches!(change, Change::Forget(_)) {
                    self.commit(&change);
                }
            }
        }
    }

    fn undo_move(&mut self, batch: &Batch) {
        let Some(earlier) = &batch.earlier_location else { return };
        match &mut self.location.schema {
            _ if batch.statement_count <= 1 => self.location = earlier.clone(),
            Some(schema) => *schema = UNKNOWN_SCHEMA.into(),
            None => self.location.database = ALL_DATABASES.into(),
        }
    }

    fn commit(&mut self, change: &Change) {
        if !matches!(change, Change::Create(path) if is_temporary(path)) {
            self.shared.lock().apply(change);
        }
        if !matches!(change, Change::Create(path) if !is_temporary(path)) {
            self.temporary.apply(change);
        }
    }

    /// Whether a prepared statement would still destroy only what the run created.
    pub fn still_owns(&self, plan: &Plan) -> bool {
        plan.relied_on.iter().all(|path| self.owns(path, &[]))
    }

    /// `planned` comes after all that has been sent.
    fn owns(&self, path: &[String], planned: &[Change]) -> bool {
        (1..=path.len()).any(|length| self.created(&path[..length], planned))
    }

    /// Looks for the latest change to `path`.
    fn created(&self, path: &[String], planned: &[Change]) -> bool {
        // If a creation earlier in the same batch fails, what follows it does not run.
        let same_batch = planned.iter().rev().chain(self.open.changes.iter().rev());
        let unanswered = self.unanswered.iter().rev().flat_map(|batch| batch.changes.iter().rev());
        let latest_first = same_batch
            .map(|change| (change, true))
            .chain(unanswered.map(|change| (change, false)))
            .chain(self.uncommitted.iter().rev().map(|change| (change, true)));
        let mut is_rolled_back = false;
        for (change, is_certain) in latest_first {
            match change {
                Change::Create(made) if made == path && is_certain && !is_rolled_back => {
                    return true;
                }
                Change::Forget(gone) if path.starts_with(gone) => return false,
                Change::Rollback => is_rolled_back = true,
                _ => {}
            }
        }
        self.temporary.0.contains(path) || self.shared.lock().0.contains(path)
    }
}

impl Drop for Ledger {
    /// What the server never answered may still have been removed.
    fn drop(&mut self) {
        let unanswered = self.unanswered.iter().flat_map(|batch| &batch.changes);
        for change in unanswered.chain(&self.open.changes) {
            if matches!(change, Change::Forget(_)) {
                self.shared.lock().apply(change);
            }
        }
    }
}

fn is_temporary(path: &[String]) -> bool {
    path.get(1).is_some_and(|schema| schema == TEMPORARY_SCHEMA)
}

/// Builds the [`Plan`] of one message, statement by statement.
pub struct Planner<'a> {
    ledger: &'a Ledger,
    pub plan: Plan,
}

impl<'a> Planner<'a> {
    pub fn new(ledger: &'a Ledger) -> Self {
        Self { ledger, plan: Plan::default() }
    }

    pub fn location(&self) -> &Location {
        self.plan.location.as_ref().unwrap_or(&self.ledger.location)
    }

    /// The database that `object` is in, unless the run created the object and may destroy it.
    pub fn database_at_risk(&mut self, object: &Object) -> Option<String> {
        let mut path = self.resolve(object);
        if !self.owns(&path) {
            return Some(path.swap_remove(0));
        }
        if !self.ledger.owns(&path, &[]) {
            return None;
        }
        self.plan.relied_on.push(path);
        None
    }

    /// The same for a harm that is not sure, and so does not tie a prepared statement to the object.
    pub fn database_unless_owned(&self, object: &Object) -> Option<String> {
        let mut path = self.resolve(object);
        if self.owns(&path) { None } else { Some(path.swap_remove(0)) }
    }

    pub fn add_statement(&mut self, effects: &[Effect]) {
        self.plan.statement_count += 1;
        for effect in effects {
            match effect {
                Effect::Create(object) => self.create(self.new_path(object)),
                Effect::Remove(object) => {
                    self.plan.changes.push(Change::Forget(self.resolve(object)))
                }
                Effect::Rename { from, to } => self.rename(from, to),
                Effect::UseDatabase(database) => {
                    self.plan.location =
                        Some(Location { database: database.clone(), ..self.location().clone() });
                }
                Effect::SearchPath(schema) => {
                    let database = self.location().database.clone();
                    self.plan.location = Some(Location::in_postgres(database, schema.clone()));
                }
                Effect::DiscardTemporary => self.plan.discards_temporary = true,
                Effect::Rollback => self.plan.changes.push(Change::Rollback),
            }
        }
    }

    fn owns(&self, path: &[String]) -> bool {
        let is_discarded = self.plan.discards_temporary && is_temporary(path);
        !is_discarded && self.ledger.owns(path, &self.plan.changes)
    }

    fn create(&mut self, path: Path) {
        let is_known = path.get(1).is_none_or(|schema| schema != UNKNOWN_SCHEMA);
        let is_in_unknown_database = path[0] == ALL_DATABASES && path.len() != 2;
        if is_known && !is_in_unknown_database {
            self.plan.changes.push(Change::Create(path));
        }
    }

    fn rename(&mut self, from: &Object, to: &Object) {
        let from = self.resolve(from);
        let mut to = self.new_path(to);
        if is_temporary(&from) && to.len() > 1 {
            to[1] = TEMPORARY_SCHEMA.into();
        }
        let is_owned = self.owns(&from);
        self.plan.changes.push(Change::Forget(from));
        if is_owned {
            return self.create(to);
        }
        // Whatever takes in something of the user's is no longer the run's to destroy.
        let owner = (1..to.len()).find(|&length| self.owns(&to[..length]));
        to.truncate(owner.unwrap_or(to.len()));
        self.plan.changes.push(Change::Forget(to));
    }

    /// The path of an existing object. A temporary table hides a lasting one of the same name.
    fn resolve(&self, object: &Object) -> Path {
        let mut path = self.new_path(object);
        let (Object::Member { name, .. } | Object::Column { table: name, .. }) = object else {
            return path;
        };
        if name.len() == 1 || self.location().schema.is_none() {
            let temporary = [path[0].clone(), TEMPORARY_SCHEMA.into(), path[2].clone()];
            if !self.plan.discards_temporary && self.ledger.created(&temporary, &self.plan.changes)
            {
                path[1] = TEMPORARY_SCHEMA.into();
            }
        }
        path
    }

    fn new_path(&self, object: &Object) -> Path {
        let database = || self.location().database.clone();
        match object {
            Object::Server => vec![ALL_DATABASES.into(), UNKNOWN_SCHEMA.into()],
            Object::Unnamed => vec![database(), UNKNOWN_SCHEMA.into()],
            Object::Global { kind, name } => vec![ALL_DATABASES.into(), format!("{kind} {name}")],
            Object::Database(name) => vec![name.clone()],
            Object::Schema(name) => vec![database(), name.clone()],
            Object::Member { kind, name } => self.member_path(kind, name),
            Object::TemporaryTable(name) => {
                let mut path = self.member_path("TABLE", name);
                path[1] = TEMPORARY_SCHEMA.into();
                path
            }
            Object::Column { table, name } => {
                let mut path = self.member_path("TABLE", table);
                path.push("COLUMN".into());
                path.extend(name.clone());
                path
            }
        }
    }

    fn member_path(&self, kind: &str, name: &Name) -> Path {
        let Location { database, schema } = self.location();
        let mut parts = name.iter().rev();
        let member = format!("{kind} {}", parts.next().map_or("", String::as_str));
        match (parts.next(), schema) {
            (qualifier, None) => vec![qualifier.unwrap_or(database).clone(), String::new(), member],
            (Some(qualifier), Some(_)) if qualifier == "pg_temp" => {
                vec![database.clone(), TEMPORARY_SCHEMA.into(), member]
            }
            (qualifier, Some(schema)) => {
                vec![database.clone(), qualifier.unwrap_or(schema).clone(), member]
            }
        }
    }
}

/// Stands for a database in what concerns the whole server. Only the pattern `*` matches it.
pub const ALL_DATABASES: &str = "*";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::sql::{Dialect, statements};

    /// Plays messages, and returns whether the last would destroy only what the run made. A message
    /// that starts with `!` fails, and one that starts with `?` is not answered yet.
    fn may_destroy(dialect: Dialect, messages: &str) -> bool {
        let schema = (dialect == Dialect::Postgres).then(|| "public".to_owned());
        let mut ledger = Ledger::new(Location { database: "app".into(), schema }, Arc::default());
        let mut transaction = Transaction::Closed;
        let mut is_safe = false;
        for message in messages.split(" | ") {
            let mut planner = Planner::new(&ledger);
            is_safe = true;
            for statement in statements(message.trim_start_matches(['!', '?']), dialect) {
                for harm in &statement.harms {
                    is_safe &= planner.database_at_risk(&harm.target).is_none();
                }
                planner.add_statement(&statement.effects);
            }
            let plan = planner.plan;
            ledger.send(&plan).and_then(|()| ledger.end_batch()).unwrap();
            match message {
                "begin" => transaction = Transaction::Open,
                "commit" | "rollback" => transaction = Transaction::Closed,
                _ => {}
            }
            match &message[..1] {
                "!" => ledger.settle(Outcome::Failed, transaction),
                "?" => {}
                _ => ledger.settle(Outcome::Succeeded, transaction),
            }
        }
        is_safe
    }

    #[test]
    fn what_the_run_created_it_may_destroy() {
        for messages in [
            "create table t () | truncate t",
            "create table t (); drop table public.t",
            "create temp table t () | delete from t",
            "begin | create table t () | alter table t drop a",
            "begin | create table t () | commit | !select | drop table t",
            "create table t () | alter table t rename to u | drop table u",
            "create database d | !drop database d | drop database d",
            "create schema s | drop table s.t",
            "alter table t add column c int | alter table t drop column c",
            "create role r | drop user r",
            "create table t () | create index i on t (a) | drop index i",
        ] {
            assert!(may_destroy(Dialect::Postgres, messages), "{messages}");
        }
        assert!(may_destroy(Dialect::Mysql, "create schema d | use d | drop table t"));
        assert!(may_destroy(Dialect::Mysql, "create table `t` () | !use d | truncate app.t"));
    }

    #[test]
    fn nothing_else_passes_for_it() {
        for messages in [
            "!create table t () | drop table t",
            "?create table t () | drop table t",
            "create table if not exists t () | drop table t",
            "create table t () | drop table t, u",
            "create table t () | truncate t cascade",
            "create view t as table u | delete from t",
            "create temp table t () | drop table t | drop table t",
            "create temp table t () | drop table public.t",
            "create temp table t () | discard all | drop table t",
            "create temp table t () on commit drop | drop table t",
            "begin | create table t () | rollback | drop table t",
            "begin; create table t (); rollback; drop table t",
            "begin | create table t () | !select | commit | drop table t",
            "set search_path = s | create table t () | set search_path to public | drop table t",
            "create table t () | alter table t rename to u | alter table v rename to t | drop table t",
            "create schema s | alter table t set schema s | drop schema s cascade",
            "create table t () | alter table t attach partition u default | drop table t",
            "do $$ begin if false then create table t (); end if; end $$ | drop table t",
            "explain create table t as select 1 | drop table t",
            "alter table t add c int | alter table t drop d",
            "create database d | drop role r",
        ] {
            assert!(!may_destroy(Dialect::Postgres, messages), "{messages}");
        }
        for messages in [
            "create database d | use d | drop table app.t",
            "create database d | rename table t to d.t | drop database d",
            "create database d | !use d; select | drop table t",
            "create table T () | drop table t",
            "create procedure p() begin select 1; create table t (); end | drop table t",
        ] {
            assert!(!may_destroy(Dialect::Mysql, messages), "{messages}");
        }
    }
}
