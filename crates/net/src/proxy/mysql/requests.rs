//! The direction from the client to the server.

use std::io;
use std::sync::Arc;

use super::counter::{Count, Counter};
use super::handshake::Login;
use super::login::refuse_change_of_user;
use super::packets::{
    BULK_EXECUTE, CHANGE_USER, CLOSE_STATEMENT, Command, DROP_DB, EXECUTE, INIT_DB, PREPARE, QUERY,
    QUIT, RESET_CONNECTION, SEND_LONG_DATA, SHUTDOWN, pass_payload, read_header,
};
use super::replies::Expected;
use super::session::{Session, refused};
use crate::database::counted::Counted;
use crate::database::ownership::{Location, Plan};
use crate::database::sql::{Dialect, Sql, selection};
use crate::proxy::catalog::Inquiry;
use crate::proxy::pipe::Half;
use crate::proxy::statements::NO_LONGER_OWNED;
use crate::wire::Reader;

/// MariaDB's name for the statement that was prepared last.
const LAST_PREPARED: u32 = u32::MAX;
const MALFORMED: &str = "it is malformed";

/// Why a command is not sent.
enum Stop {
    /// The client gets this error instead.
    Error(Vec<u8>),
    Disconnected(io::Error),
}

impl Stop {
    fn refused(why: impl std::fmt::Display) -> Self {
        Self::Error(refused(why))
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Disconnected(error)
    }
}

pub struct Requests<'a> {
    pub session: &'a Session,
    pub pipe: Half,
    pub login: Login,
    /// The server's latest challenge, which a change of user answers again.
    pub salt: Vec<u8>,
}

impl Requests<'_> {
    pub async fn relay(mut self) -> io::Result<()> {
        let mut is_file_wrapping = false;
        while self.pipe.has_more().await? {
            let (length, sequence) = read_header(&mut self.pipe).await?;
            // Only a command has the number 0, except where the numbers of a long file wrap round.
            if sequence != 0 || is_file_wrapping {
                let last = pass_payload(&mut self.pipe, &[], length, sequence).await?;
                is_file_wrapping = last == u8::MAX && length > 0;
                continue;
            }
            let mut command = Command::read(&mut self.pipe, length).await?;
            let expected = match self.authorize(&command).await {
                Ok(expected) => expected,
                Err(Stop::Error(error)) => {
                    command = self.session.stand_in(&command, error);
                    Some(Expected::Results(Arc::default()))
                }
                Err(Stop::Disconnected(error)) => return Err(error),
            };
            self.session.send(&mut self.pipe, &command, expected).await?;
        }
        Ok(())
    }

    /// Returns the kind of reply that the command gets, if any.
    async fn authorize(&mut self, command: &Command) -> Result<Option<Expected>, Stop> {
        let session = self.session;
        let Some((&kind, body)) = command.payload.split_first() else { return Ok(None) };
        if command.is_too_long {
            return Err(Stop::refused(session.connection.refuse_too_long().await));
        }
        let id = Reader(body).u32_le().unwrap_or_default();
        let quoted = || format!("`{}`", String::from_utf8_lossy(body).replace('`', "``"));
        let plan = match kind {
            QUERY => {
                let text = self.login.query_text(body).ok_or_else(|| Stop::refused(MALFORMED))?;
                self.query(text).await?
            }
            PREPARE => return Ok(Some(Expected::StatementId(self.prepare(body).await?))),
            EXECUTE | BULK_EXECUTE => self.execute(id, &command.payload).await?,
            INIT_DB => self.query(format!("USE {}", quoted()).as_bytes()).await?,
            DROP_DB => self.query(format!("DROP DATABASE {}", quoted()).as_bytes()).await?,
            SHUTDOWN => self.query(b"SHUTDOWN").await?,
            CHANGE_USER => {
                self.change_user(body).await?;
                let database = self.login.database.clone();
                Arc::new(Plan::reset(Some(Location { database, schema: None })))
            }
            RESET_CONNECTION => Arc::new(Plan::reset(None)),
            CLOSE_STATEMENT | SEND_LONG_DATA => {
                self.repeat_for_counter(id, &command.payload).await?;
                if kind == CLOSE_STATEMENT {
                    session.prepared.lock().remove(&id);
                }
                return Ok(None);
            }
            QUIT => return Ok(None),
            _ => Arc::default(),
        };
        Ok(Some(Expected::Results(plan)))
    }

    async fn change_user(&mut self, body: &[u8]) -> Result<(), Stop> {
        let mut login = self.login.clone();
        login.change_user(body).ok_or_else(|| Stop::refused(MALFORMED))?;
        let connection = &self.session.connection;
        if let Some(error) = refuse_change_of_user(connection, &login.proof, &self.salt).await? {
            return Err(Stop::Error(error));
        }
        self.login = login;
        Ok(())
    }

    fn counter(&mut self) -> Counter<'_> {
        Counter { session: self.session, requests: &mut self.pipe, login: &self.login }
    }

    fn inquiry(&mut self) -> Inquiry<'_, Counter<'_>> {
        let Self { session, pipe, login, .. } = self;
        let catalog = Counter { session, requests: pipe, login };
        let Session { connection, ledger, .. } = session;
        Inquiry { connection, ledger, user: Some(&login.user), catalog }
    }

    async fn authorize_sql(&mut self, text: &[u8]) -> Result<(Sql, Plan), Stop> {
        let mut sql = Sql::read(text, Dialect::Mysql);
        let plan = self.inquiry().authorize(&mut sql).await?;
        Ok((sql, plan.map_err(Stop::refused)?))
    }

    async fn authorize_uncounted(&mut self, counted: &Counted) -> Result<(), Stop> {
        self.inquiry().authorize_uncounted(counted, Dialect::Mysql).await?.map_err(Stop::refused)
    }

    async fn authorize_rows(&mut self, counted: &Counted, count: Count) -> Result<(), Stop> {
        match count {
            Count::Rows(rows) => {
                self.session.connection.authorize_rows(counted, rows).await.map_err(Stop::refused)
            }
            Count::Unknown => Ok(()),
            Count::Interrupted(error) => Err(Stop::Error(error)),
        }
    }

    async fn query(&mut self, text: &[u8]) -> Result<Arc<Plan>, Stop> {
        let (sql, plan) = self.authorize_sql(text).await?;
        for counted in &plan.counted {
            match selection_for(counted, &sql, text) {
                Some(select) => {
                    let count = self.counter().count(&select).await?;
                    self.authorize_rows(counted, count).await?;
                }
                None => self.authorize_uncounted(counted).await?,
            }
        }
        Ok(Arc::new(plan))
    }

    async fn prepare(&mut self, text: &[u8]) -> Result<Arc<Plan>, Stop> {
        self.session.prepared.lock().remove(&LAST_PREPARED);
        let (sql, mut plan) = self.authorize_sql(text).await?;
        if let Some(counted) = plan.counted.first_mut()
            && let Some(select) = selection_for(counted, &sql, text)
        {
            counted.counter = self.counter().prepare(&select).await?;
        }
        let plan = Arc::new(plan);
        self.session.prepared.lock().insert(LAST_PREPARED, plan.clone());
        Ok(plan)
    }

    async fn execute(&mut self, id: u32, payload: &[u8]) -> Result<Arc<Plan>, Stop> {
        let plan = self.plan_of(id);
        if !self.session.ledger.lock().still_owns(&plan) {
            return Err(Stop::refused(NO_LONGER_OWNED));
        }
        let Some(counted) = plan.counted.first() else { return Ok(plan) };
        let verdict = match counted.counter {
            Some(counter) if payload[0] == EXECUTE => {
                let count = self.counter().execute(counter, payload).await?;
                self.authorize_rows(counted, count).await
            }
            _ => self.authorize_uncounted(counted).await,
        };
        if verdict.is_err() {
            self.counter().reset(id).await?;
        }
        verdict.map(|()| plan)
    }

    fn plan_of(&self, id: u32) -> Arc<Plan> {
        self.session.prepared.lock().get(&id).cloned().unwrap_or_default()
    }

    /// Sends a command that has no reply to the statement that counts for this one, too.
    async fn repeat_for_counter(&mut self, id: u32, payload: &[u8]) -> io::Result<()> {
        let counter = self.plan_of(id).counted.first().and_then(|counted| counted.counter);
        let Some((counter, rest)) = counter.zip(payload.get(5..)) else { return Ok(()) };
        let command = Command::new([&payload[..1], &counter.to_le_bytes(), rest].concat());
        self.session.send(&mut self.pipe, &command, None).await
    }
}

/// A `SELECT` of the rows that a statement would change. `text` is what `sql` was read from.
fn selection_for(counted: &Counted, sql: &Sql, text: &[u8]) -> Option<Vec<u8>> {
    selection(&sql.text, text, counted.piece.clone(), counted.direct_change()?.offset)
}
