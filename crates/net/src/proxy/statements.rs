//! Puts a connection's statements to the rules and the authorizer.

use std::sync::Arc;

use parking_lot::Mutex;
use reins_model::Verdict;

use crate::authorizer::{Message, Ruling};
use crate::connection::Connection;
use crate::database::DatabaseProtocol;
use crate::database::counted::Counted;
use crate::database::judge::{Finding, Judge};
use crate::database::ownership::{ALL_DATABASES, Created, Ledger, Plan};
use crate::database::sql::{Dialect, MAX_ROWS, Sql};

/// The longest statement, or the most that is held of a Redis command.
pub const MAX_STATEMENT: usize = 32 << 20;
pub const TOO_LONG: &str = "it is longer than 32 MiB, which is more than reins can judge";
pub const NO_LONGER_OWNED: &str =
    "what it destroys is no longer something that the run created; prepare it again";

/// The same for `localhost` and its addresses.
pub fn server_key(connection: &Connection) -> String {
    if connection.to.is_loopback() {
        return format!("localhost:{}", connection.to.port());
    }
    connection.to.endpoint().to_string()
}

impl Connection {
    pub fn created(&self) -> Arc<Mutex<Created>> {
        self.network.databases.created.lock().entry(server_key(self)).or_default().clone()
    }

    pub fn with_judge<T>(
        &self,
        protocol: DatabaseProtocol,
        user: Option<&str>,
        work: impl FnOnce(&Judge<'_>) -> T,
    ) -> T {
        let authorizer = &self.network.authorizer;
        let database_rule =
            |name: &str| authorizer.database_rule(&self.origin, self.to.endpoint(), name);
        let rules = self.network.rules.as_deref();
        work(&Judge { rules, database_rule: &database_rule, protocol, to: &self.to, user })
    }

    /// Judges and records SQL. An error is the reason for a refusal.
    pub async fn authorize_sql(
        self: &Arc<Self>,
        sql: &Sql,
        user: Option<&str>,
        ledger: &Mutex<Ledger>,
    ) -> Result<Plan, String> {
        let protocol = if sql.dialect == Dialect::Postgres {
            DatabaseProtocol::Postgres
        } else {
            DatabaseProtocol::Mysql
        };
        let (finding, plan) =
            self.with_judge(protocol, user, |judge| judge.sql(sql, &ledger.lock()));
        self.inspect(finding.into_message(&self.to, &sql.text, sql.text.clone())).await?;
        Ok(plan)
    }

    /// Judges a statement by how many rows it changes. An error is the reason for a refusal.
    pub async fn authorize_rows(
        self: &Arc<Self>,
        statement: &Counted,
        rows: u64,
    ) -> Result<(), String> {
        if rows <= MAX_ROWS {
            return Ok(());
        }
        let text =
            format!("{} changes {rows} rows of a table that the run did not make", statement.verb);
        self.ask_about_rows(statement, text).await
    }

    /// Asks about a statement that changes a large table, and whose rows cannot be counted.
    pub async fn authorize_unknown_rows(
        self: &Arc<Self>,
        statement: &Counted,
        table: &str,
    ) -> Result<(), String> {
        let text = format!(
            "it may change over {MAX_ROWS} rows of {table}, which cannot be counted before they are committed"
        );
        self.ask_about_rows(statement, text).await
    }

    async fn ask_about_rows(
        self: &Arc<Self>,
        statement: &Counted,
        text: String,
    ) -> Result<(), String> {
        let finding = Finding {
            ruling: Some(Ruling { verdict: Verdict::Ask, source: "sql".into(), text }),
            database: Some(statement.database.clone()),
            writes: false,
        };
        self.inspect(finding.into_message(&self.to, &statement.text, String::new())).await
    }

    /// Records the refusal of a statement that is over the limit, and returns the reason.
    pub async fn refuse_too_long(self: &Arc<Self>) -> String {
        let ruling = Ruling { verdict: Verdict::Deny, source: "sql".into(), text: TOO_LONG.into() };
        let finding = Finding { ruling: Some(ruling), ..Finding::default() };
        let outcome =
            self.inspect(finding.into_message(&self.to, "a long statement", String::new())).await;
        outcome.err().unwrap_or_else(|| TOO_LONG.into())
    }

    /// Notes that this program cannot talk to this server through reins, so that its next
    /// connection asks whether to go uninspected.
    pub fn note_uninspectable(&self, why: &str) {
        let key = (self.origin.program.clone(), server_key(self));
        self.network.databases.uninspectable.lock().insert(key);
        let to = self.to.endpoint();
        self.network.authorizer.warn(format!(
            "cannot inspect the statements to {to}: {why}; to pass them unseen, add `tunnel: [\"{to}\"]` to the policy"
        ));
    }

    /// Whether to leave TLS to the client and the server. If that is refused, inspection is tried
    /// again, since the client may have been told to accept it.
    pub async fn may_go_uninspected(self: &Arc<Self>) -> bool {
        let key = (self.origin.program.clone(), server_key(self));
        let uninspectable = &self.network.databases.uninspectable;
        if !uninspectable.lock().contains(&key) {
            return false;
        }
        let to = self.to.endpoint();
        let by_rule = self.network.authorizer.database_rule(&self.origin, to, ALL_DATABASES);
        let ruling = by_rule.unwrap_or_else(|| Ruling {
            verdict: Verdict::Ask,
            source: "sql".into(),
            text: "the client insists on the server's own certificate, so its statements cannot be seen".into(),
        });
        let message = Message {
            target: format!("any SQL to {to}"),
            ruling: Some(ruling),
            database: Some(ALL_DATABASES.into()),
            ..Message::default()
        };
        let is_allowed = self.inspect(message).await.is_ok();
        if !is_allowed {
            uninspectable.lock().remove(&key);
        }
        is_allowed
    }
}
