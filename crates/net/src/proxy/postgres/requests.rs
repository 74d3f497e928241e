//! The direction from the client to the server.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use super::messages::{
    BIND, COPY_DONE, COPY_FAIL, EXECUTE, FUNCTION_CALL, MAX_SHORT_MESSAGE, PARSE, PASSWORD, QUERY,
    SYNC, header, message, pass, read_header,
};
use super::session::Session;
use super::turn::{Source, Turn};
use crate::database::counted::Counted;
use crate::database::ownership::Plan;
use crate::database::sql::{Dialect, Sql};
use crate::proxy::catalog::{Answer, Catalog, Inquiry};
use crate::proxy::pipe::{Half, malformed};
use crate::proxy::statements::{MAX_STATEMENT, NO_LONGER_OWNED};
use crate::wire::Reader;

/// The most prepared statements of one session that create or destroy something.
const MAX_PREPARED: usize = 100_000;
const UNCOUNTABLE: &str = "its rows cannot be counted until a `Sync` has ended the open batch";

/// The plans of those that have any, by name.
type Plans = HashMap<Vec<u8>, Arc<Plan>>;

pub struct Requests<'a> {
    session: &'a Session,
    pipe: Half,
    user: Option<String>,
    is_tls: bool,
    statements: Plans,
    portals: Plans,
    /// Whether anything has been sent that a `Sync` has yet to end.
    is_batch_open: bool,
    /// How many statements have been executed since then.
    executed: usize,
}

impl<'a> Requests<'a> {
    pub fn new(session: &'a Session, pipe: Half, user: Option<String>, is_tls: bool) -> Self {
        let (statements, portals) = Default::default();
        Self { session, pipe, user, is_tls, statements, portals, is_batch_open: false, executed: 0 }
    }

    pub async fn relay(mut self) -> io::Result<()> {
        let mut has_synced = false;
        let mut is_copy_ending = false;
        while self.pipe.has_more().await? {
            let (kind, length) = read_header(&mut self.pipe).await?;
            match kind {
                QUERY => self.query(length).await?,
                PARSE => self.parse(length).await?,
                BIND | EXECUTE | PASSWORD => self.short(kind, length).await?,
                _ => {
                    // The server ignores a `Sync` during `COPY`, so the one after it ends no new batch.
                    let is_repeated = kind == SYNC && std::mem::take(&mut is_copy_ending);
                    if matches!(kind, SYNC | FUNCTION_CALL) && !is_repeated {
                        self.session.ledger.lock().end_batch()?;
                    }
                    pass(&mut self.pipe, kind, length).await?;
                }
            }
            match kind {
                SYNC => has_synced = true,
                QUERY | EXECUTE => has_synced = false,
                COPY_DONE | COPY_FAIL => is_copy_ending = has_synced,
                _ => {}
            }
            match kind {
                SYNC | QUERY | FUNCTION_CALL => (self.is_batch_open, self.executed) = (false, 0),
                PARSE | BIND => self.is_batch_open = true,
                EXECUTE => (self.is_batch_open, self.executed) = (true, self.executed + 1),
                _ => {}
            }
        }
        Ok(())
    }

    /// The inner error is the reason for a refusal.
    async fn authorize(&mut self, sql: &mut Sql) -> io::Result<Result<Plan, String>> {
        let session = self.session;
        let catalog =
            OwnQueries { session, pipe: &mut self.pipe, is_batch_open: self.is_batch_open };
        let Session { connection, ledger, .. } = session;
        Inquiry { connection, ledger, user: self.user.as_deref(), catalog }.authorize(sql).await
    }

    async fn query(&mut self, length: usize) -> io::Result<()> {
        let session = self.session;
        if length > MAX_STATEMENT {
            self.pipe.discard(length).await?;
            return self.refuse_query(session.connection.refuse_too_long().await).await;
        }
        let body = self.pipe.read(length).await?;
        let text = Reader(&body).until_nul().ok_or_else(|| malformed("query"))?;
        let mut sql = Sql::read(text, Dialect::Postgres);
        let plan = match self.authorize(&mut sql).await? {
            Ok(plan) => plan,
            Err(why) => return self.refuse_query(why).await,
        };
        if plan.counted.is_empty() {
            send_batch(session, &plan)?;
            self.pipe.write(&header(QUERY, length)).await?;
            return self.pipe.write(&body).await;
        }
        if self.executed > 0 {
            return self.refuse_query(UNCOUNTABLE.into()).await;
        }
        let turn = Turn::take(session, &mut self.pipe, 0).await?;
        send_batch(session, &plan)?;
        turn.query(text, &sql, &plan.counted).await
    }

    async fn refuse_query(&mut self, why: String) -> io::Result<()> {
        send_batch(self.session, &Plan::default())?;
        let body = format!("{}\0", self.session.stand_in(why));
        self.pipe.write(&message(QUERY, body.as_bytes())).await
    }

    async fn parse(&mut self, length: usize) -> io::Result<()> {
        let session = self.session;
        if length > MAX_STATEMENT {
            self.pipe.discard(length).await?;
            let why = session.connection.refuse_too_long().await;
            return session.refuse_extended(&mut self.pipe, why).await;
        }
        let body = self.pipe.read(length).await?;
        let mut fields = Reader(&body);
        let (name, text) =
            fields.until_nul().zip(fields.until_nul()).ok_or_else(|| malformed("parse"))?;
        self.statements.remove(name);
        let mut sql = Sql::read(text, Dialect::Postgres);
        let mut outcome = self.authorize(&mut sql).await?;
        // It ends only after the client's rows and `Sync`, which a count would keep waiting.
        if let Ok(plan) = &mut outcome
            && sql.statements.iter().any(|statement| statement.copies_in)
        {
            plan.counted.clear();
        }
        match outcome {
            Err(why) => return session.refuse_extended(&mut self.pipe, why).await,
            Ok(plan) if plan.is_empty() => {}
            Ok(plan) => remember(&mut self.statements, name, Arc::new(plan))?,
        }
        self.pipe.write(&header(PARSE, length)).await?;
        self.pipe.write(&body).await
    }

    /// Messages of which only the start matters.
    async fn short(&mut self, kind: u8, length: usize) -> io::Result<()> {
        let Self { session, pipe, .. } = self;
        let start = pipe.read(length.min(MAX_SHORT_MESSAGE)).await?;
        let mut names = Reader(&start);
        let portal = names.until_nul().unwrap_or_default();
        match kind {
            PASSWORD if self.is_tls && binds_channel(&start) => {
                return Err(io::ErrorKind::Unsupported.into());
            }
            BIND => match self.statements.get(names.until_nul().unwrap_or_default()) {
                Some(plan) if !session.ledger.lock().still_owns(plan) => {
                    pipe.discard(length - start.len()).await?;
                    return session.refuse_extended(pipe, NO_LONGER_OWNED.into()).await;
                }
                Some(plan) => remember(&mut self.portals, portal, plan.clone())?,
                None => _ = self.portals.remove(portal),
            },
            EXECUTE if length > start.len() => return Err(malformed("execute")),
            EXECUTE => {
                let plan = self.portals.remove(portal).unwrap_or_default();
                session.ledger.lock().send(&plan)?;
                if let Some(counted) = plan.counted.first() {
                    let turn = Turn::take(session, pipe, self.executed).await?;
                    return turn
                        .execute(&message(kind, &start), counted, source_for(counted, &start))
                        .await;
                }
            }
            _ => {}
        }
        pipe.write(&header(kind, length)).await?;
        pipe.write(&start).await?;
        pipe.pass(length - start.len()).await
    }
}

struct OwnQueries<'a> {
    session: &'a Session,
    pipe: &'a mut Half,
    is_batch_open: bool,
}

impl Catalog for OwnQueries<'_> {
    async fn ask(&mut self, query: &str, _columns: usize) -> io::Result<Answer> {
        // A query of reins's own would commit an open batch.
        if self.is_batch_open {
            return Ok(Answer::NotAsked);
        }
        let rows = Turn::take(self.session, self.pipe, 0).await?.rows(query).await?;
        Ok(rows.map_or(Answer::Failed, Answer::Rows))
    }
}

/// `execute` is the body of an `Execute`, which ends with the most rows to return. Where those are
/// fetched in parts, the tag comes last and counts only the last part.
fn source_for(counted: &Counted, execute: &[u8]) -> Source {
    let is_in_parts =
        !execute.ends_with(&[0; 4]) && counted.text.to_ascii_uppercase().contains("RETURNING");
    if is_in_parts || counted.direct_change().is_none() { Source::Statistics } else { Source::Tag }
}

fn send_batch(session: &Session, plan: &Plan) -> io::Result<()> {
    let mut ledger = session.ledger.lock();
    ledger.send(plan)?;
    ledger.end_batch()
}

/// Whether a login is bound to the certificate that reins showed. Hiding the server's offer would
/// not help: the client would say that it could have bound it, and the server must then refuse
/// (RFC 5802, section 6).
fn binds_channel(body: &[u8]) -> bool {
    body.starts_with(b"SCRAM-SHA-256-PLUS\0")
}

fn remember(plans: &mut Plans, name: &[u8], plan: Arc<Plan>) -> io::Result<()> {
    if plans.len() > MAX_PREPARED {
        return Err(io::Error::other("too many prepared statements"));
    }
    plans.insert(name.to_vec(), plan);
    Ok(())
}
