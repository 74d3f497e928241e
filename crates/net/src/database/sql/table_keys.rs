//! A table's unique keys, from the server's catalog. A change by one of them needs no count.

use std::collections::BTreeMap;

use super::catalog::{Row, literal, mysql_place};
use super::cursor::Name;
use super::lexer::Dialect;
use super::rows::MAX_ROWS;
use super::statement::{PinnedColumn, Value};

/// PostgreSQL's name for a row's place.
const ROW_ADDRESS: &str = "ctid";

/// What the catalog has under one name. In PostgreSQL that is a table of each schema, since the
/// search path is not known for sure.
#[derive(Default)]
pub struct TableKeys(BTreeMap<String, Table>);

#[derive(Default)]
struct Table {
    /// Each column's name in lower case, with whether it holds text that MySQL would turn into a
    /// number to compare it with one. `name = 0` is then true of nearly every row.
    columns: BTreeMap<String, bool>,
    /// The columns of each unique index.
    keys: BTreeMap<String, Vec<String>>,
}

impl TableKeys {
    /// Gives rows of a table, one of its columns, a unique index that has it or none, and `1` for text.
    pub fn query(table: &Name, dialect: Dialect) -> Option<String> {
        Some(match dialect {
            Dialect::Postgres => format!(
                "SELECT c.oid, a.attname, i.indexrelid, 0 FROM pg_catalog.pg_class c \
                 JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid \
                 LEFT JOIN pg_catalog.pg_index i ON i.indrelid = c.oid AND a.attnum = ANY (i.indkey) \
                 AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL \
                 WHERE c.relkind IN ('r', 'p', 'v', 'f') AND c.relname = {}",
                literal(table.last()?)?
            ),
            Dialect::Mysql => {
                let (database, name) = mysql_place(table)?;
                let this = format!("table_schema = {database} AND table_name = {name}");
                // An index's row has no column if that part of it is an expression.
                format!(
                    "SELECT table_name AS c1, column_name AS c2, NULL AS c3, \
                     character_maximum_length IS NOT NULL AS c4 FROM information_schema.columns WHERE {this} \
                     UNION ALL SELECT table_name, column_name, index_name, 0 \
                     FROM information_schema.statistics WHERE non_unique = 0 AND {this}"
                )
            }
        })
    }

    pub fn from_rows(rows: Vec<Row>) -> Self {
        let mut tables = BTreeMap::<_, Table>::new();
        for [table, column, index, is_text] in rows.into_iter().flat_map(<[String; 4]>::try_from) {
            let table = tables.entry(table).or_default();
            let column = column.to_lowercase();
            *table.columns.entry(column.clone()).or_default() |= is_text == "1";
            if !index.is_empty() {
                table.keys.entry(index).or_default().push(column);
            }
        }
        Self(tables)
    }

    /// Whether at most [`MAX_ROWS`] rows can have the listed values.
    pub fn bound(&self, pinned: &[PinnedColumn]) -> bool {
        !self.0.is_empty() && self.0.values().all(|table| table.bounds(pinned))
    }
}

impl Table {
    fn bounds(&self, pinned: &[PinnedColumn]) -> bool {
        let address = vec![ROW_ADDRESS.to_owned()];
        self.keys.values().chain([&address]).any(|key| {
            let mut counts = key.iter().map(|column| self.value_count(column, pinned));
            let rows = counts.try_fold(1_u64, |rows, count| rows.checked_mul(count?));
            rows.is_some_and(|rows| rows <= MAX_ROWS)
        })
    }

    /// How many values a column can have in the changed rows, if a term lists them.
    fn value_count(&self, column: &str, pinned: &[PinnedColumn]) -> Option<u64> {
        let is_text = *self.columns.get(column)?;
        let is_exact = |value: &Value| match value {
            Value::Number => !is_text,
            Value::Other => true,
            Value::Name(name) => !self.columns.contains_key(&name.to_lowercase()),
        };
        let mut terms = pinned.iter().filter(|term| term.name.to_lowercase() == column);
        let term = terms.find(|term| term.values.iter().all(is_exact))?;
        Some(term.values.len() as u64)
    }
}
