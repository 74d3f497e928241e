//! Judges a message of SQL with what only the server knows: its procedures, tables and keys.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::statements::server_key;
use crate::connection::Connection;
use crate::database::catalog_cache::DatabaseName;
use crate::database::counted::Counted;
use crate::database::ownership::{Ledger, Plan, Planner};
use crate::database::sql::{
    Dialect, Object, Row, RowChange, SIDE_EFFECTS_QUERY, SideEffects, Sql, TableKeys,
    rows_past_limit,
};

/// What came of a query of reins's own.
pub enum Answer {
    Rows(Vec<Row>),
    /// The server gave an error, as for a table that does not exist yet.
    Failed,
    /// It could not be sent without disturbing the session.
    NotAsked,
}

/// Puts queries to a session's server, and keeps their answers from the client.
pub trait Catalog {
    /// In MySQL, the query's `columns` must be named `c1`, `c2` and so on.
    async fn ask(&mut self, query: &str, columns: usize) -> io::Result<Answer>;
}

/// One session's means to judge its messages.
pub struct Inquiry<'a, C> {
    pub connection: &'a Arc<Connection>,
    pub ledger: &'a Mutex<Ledger>,
    pub user: Option<&'a str>,
    pub catalog: C,
}

impl<C: Catalog> Inquiry<'_, C> {
    /// The plan has the statements that are yet to be counted. The inner error is the reason for a
    /// refusal.
    pub async fn authorize(&mut self, sql: &mut Sql) -> io::Result<Result<Plan, String>> {
        if sql.dialect == Dialect::Postgres
            && let Some(side_effects) = self.side_effects_for(sql).await?
        {
            sql.add_side_effects(&side_effects);
        }
        self.read_procedures(sql).await?;
        for look_up in sql.look_ups() {
            if matches!(self.catalog.ask(&look_up.query, 1).await?, Answer::Rows(rows) if rows.is_empty())
            {
                sql.note_nothing_found(&look_up);
            }
        }
        let mut plan = match self.connection.authorize_sql(sql, self.user, self.ledger).await {
            Ok(plan) => plan,
            refused => return Ok(refused),
        };
        let redefines = sql.statements.iter().any(|statement| statement.redefines());
        for mut counted in std::mem::take(&mut plan.counted) {
            // The catalog shows tables as they are before the message.
            if !redefines || counted.direct_change().is_none() {
                self.drop_changes_by_key(&mut counted, sql.dialect).await?;
            }
            let can_be_counted = match sql.dialect {
                Dialect::Postgres => !counted.commits,
                Dialect::Mysql => counted.direct_change().is_some(),
            };
            if can_be_counted && !counted.changes.is_empty() {
                plan.counted.push(counted);
            } else if let Err(why) = self.authorize_uncounted(&counted, sql.dialect).await? {
                return Ok(Err(why));
            }
        }
        if redefines {
            let databases = &self.connection.network.databases;
            databases.table_keys.lock().expire_all();
            databases.side_effects.lock().expire_all();
        }
        Ok(Ok(plan))
    }

    /// Judges a statement whose rows cannot be counted in time, by the size of its tables.
    pub async fn authorize_uncounted(
        &mut self,
        counted: &Counted,
        dialect: Dialect,
    ) -> io::Result<Result<(), String>> {
        for table in counted.changes.iter().flat_map(|change| &change.tables) {
            let Object::Member { name, .. } = table else { continue };
            let answer = match rows_past_limit(name, dialect) {
                Some(query) => self.catalog.ask(&query, 1).await?,
                None => Answer::NotAsked,
            };
            let may_be_large = match answer {
                Answer::Rows(rows) => !rows.is_empty(),
                Answer::Failed => false,
                Answer::NotAsked => true,
            };
            if may_be_large {
                return Ok(self.connection.authorize_unknown_rows(counted, &name.join(".")).await);
            }
        }
        Ok(Ok(()))
    }

    fn database_name(&self) -> DatabaseName {
        let database = self.ledger.lock().location.database.clone();
        DatabaseName { server: server_key(self.connection), database }
    }

    /// They are also read before a transaction begins, since some drivers leave no room for a
    /// query of reins's own after that.
    async fn side_effects_for(&mut self, sql: &Sql) -> io::Result<Option<Arc<SideEffects>>> {
        let Some(first) = sql.statements.first() else { return Ok(None) };
        let begins = matches!(first.verb.as_str(), "BEGIN" | "START");
        if !begins && !sql.statements.iter().any(|each| each.may_have_side_effects()) {
            return Ok(None);
        }
        let cache = &self.connection.network.databases.side_effects;
        let name = self.database_name();
        if let Some(known) = cache.lock().get(&name) {
            return Ok(Some(known));
        }
        if Planner::new(&self.ledger.lock()).database_unless_owned(&Object::Unnamed).is_none() {
            return Ok(None);
        }
        // After any query, a transaction could no longer set its isolation level.
        let is_idle = self.ledger.lock().is_idle();
        let answer = if is_idle || first.may_have_side_effects() {
            self.catalog.ask(SIDE_EFFECTS_QUERY, 3).await?
        } else {
            Answer::NotAsked
        };
        match answer {
            Answer::Rows(rows) => {
                cache.lock().insert(name.clone(), Arc::new(SideEffects::from_rows(rows)));
            }
            // The server only speaks PostgreSQL's protocol, and lacks its catalog.
            Answer::Failed if is_idle => cache.lock().insert(name.clone(), Arc::default()),
            Answer::Failed | Answer::NotAsked => {}
        }
        Ok(cache.lock().get_even_if_expired(&name))
    }

    async fn read_procedures(&mut self, sql: &mut Sql) -> io::Result<()> {
        while let Some((call, query)) = sql.next_call() {
            let answer = match query {
                Some(query) => self.catalog.ask(&query, 1).await?,
                None => Answer::NotAsked,
            };
            let Answer::Rows(bodies) = answer else {
                sql.add_procedure(&call, None);
                continue;
            };
            for body in bodies.iter().flatten() {
                sql.add_procedure(&call, Some(body.as_str()).filter(|body| !body.is_empty()));
            }
        }
        Ok(())
    }

    async fn drop_changes_by_key(
        &mut self,
        counted: &mut Counted,
        dialect: Dialect,
    ) -> io::Result<()> {
        for change in std::mem::take(&mut counted.changes) {
            let keys = self.keys_for(&change, dialect).await?;
            if !keys.is_some_and(|keys| keys.bound(&change.pinned)) {
                counted.changes.push(change);
            }
        }
        Ok(())
    }

    /// The keys of the changed table, if they could matter and can be told.
    async fn keys_for(
        &mut self,
        change: &RowChange,
        dialect: Dialect,
    ) -> io::Result<Option<Arc<TableKeys>>> {
        let ([Object::Member { name, .. }], [_, ..]) = (&change.tables[..], &change.pinned[..])
        else {
            return Ok(None);
        };
        let cache = &self.connection.network.databases.table_keys;
        let table = (self.database_name(), name.clone());
        if let Some(keys) = cache.lock().get(&table) {
            return Ok(Some(keys));
        }
        let Some(query) = TableKeys::query(name, dialect) else { return Ok(None) };
        let Answer::Rows(rows) = self.catalog.ask(&query, 4).await? else { return Ok(None) };
        let keys = Arc::new(TableKeys::from_rows(rows));
        cache.lock().insert(table, keys.clone());
        Ok(Some(keys))
    }
}
