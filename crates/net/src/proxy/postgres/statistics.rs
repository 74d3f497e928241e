//! Counts the rows that a statement changed from the server's own statistics, which see every
//! change of a transaction: those inside `WITH`, `DO` and procedures too.

use std::collections::HashMap;

use crate::database::ownership::{Ledger, Planner};
use crate::database::sql::{Object, Row};

/// What `pg_stat_xact_user_tables` shows, without that view's slow joins.
///
/// The counts may include earlier transactions, so only a difference means anything. There is
/// always at least one row, and its count is null if the server keeps no statistics.
pub const QUERY: &str = "SELECT (SELECT nspname FROM pg_catalog.pg_namespace n WHERE n.oid = relnamespace), relname, changed \
    FROM (SELECT relnamespace, relname, pg_catalog.pg_stat_get_xact_tuples_updated(oid) \
    + pg_catalog.pg_stat_get_xact_tuples_deleted(oid) AS changed FROM pg_catalog.pg_class \
    WHERE oid >= 16384 AND relkind = 'r' AND relpersistence <> 't') AS tables WHERE changed > 0 \
    UNION ALL SELECT NULL, NULL, CASE WHEN pg_catalog.current_setting('track_counts') = 'on' THEN 0 END";

/// The rows that have been updated or deleted so far, by schema and table.
pub struct Statistics(HashMap<[String; 2], u64>);

impl Statistics {
    /// `None` if the server keeps none.
    pub fn from_rows(rows: Vec<Row>) -> Option<Self> {
        let entry = |row: Row| {
            let [schema, table, count] = row.try_into().ok()?;
            Some(([schema, table], count.parse().ok()?))
        };
        rows.into_iter().map(entry).collect::<Option<_>>().map(Self)
    }

    /// How many rows have changed since `before`, in tables that the run did not make.
    pub fn users_rows_since(&self, before: &Self, ledger: &Ledger) -> u64 {
        let planner = Planner::new(ledger);
        let is_users = |name: &[String; 2]| {
            let table = Object::Member { kind: "TABLE".into(), name: name.to_vec() };
            planner.database_unless_owned(&table).is_some()
        };
        let users = self.0.iter().filter(|(name, _)| is_users(name));
        users.map(|(name, now)| now.saturating_sub(*before.0.get(name).unwrap_or(&0))).sum()
    }
}
