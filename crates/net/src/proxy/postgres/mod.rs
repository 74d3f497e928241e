//! PostgreSQL's wire protocol, version 3.

mod login;
mod messages;
mod scram;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use self::messages::{BIND, COPY_DONE, COPY_FAIL, ERROR, EXECUTE, FUNCTION_CALL, PARSE, PASSWORD, QUERY, READY, SYNC, error_fields, header, message, read_header};
use super::pipe::{Half, malformed, pipes, relay};
use super::refusals::Refusals;
use super::statements::{MAX_STATEMENT, NO_LONGER_OWNED};
use crate::connection::Connection;
use crate::database::ownership::{Ledger, Location, Outcome, Plan, Transaction};
use crate::database::sql::Dialect;
use crate::dial::Traffic;
use crate::stream::{Stream, rewound, tunnel};
use crate::wire::Reader;

const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
const KERBEROS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x30];
const MAX_STARTUP: usize = 10_000;
/// Names, logins and the errors of stand-ins are all shorter than this.
const MAX_SHORT_MESSAGE: usize = 8192;
/// The most prepared statements of one session that create or destroy something.
const MAX_PREPARED: usize = 100_000;
const CHANNEL_BINDING: &str = "the login uses channel binding, which no proxy can pass. \
    Connect with channel_binding=disable";

/// How the client begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    /// With a startup message, or a request for TLS.
    Plain,
    /// With a TLS handshake.
    DirectTls,
}

pub async fn serve(
    connection: Arc<Connection>,
    mut client: Stream,
    opening: Opening,
) -> io::Result<()> {
    let mut server = connection.server(Traffic::Other).await?;
    let mut startup = match opening {
        Opening::Plain => read_startup(&mut client).await?,
        Opening::DirectTls => TLS_REQUEST.to_vec(),
    };
    let mut is_tls = false;
    while startup == TLS_REQUEST || startup == KERBEROS_REQUEST {
        let wants_tls = startup == TLS_REQUEST && !is_tls;
        if wants_tls && connection.may_go_uninspected().await {
            let read = if opening == Opening::Plain { startup } else { Vec::new() };
            return tunnel(rewound(read, client), server).await;
        }
        // Kerberos encryption is declined, and the client goes on without it.
        let mut answer = b'N';
        if wants_tls {
            server.write_all(&startup).await?;
            answer = server.read_u8().await?;
        }
        if opening == Opening::Plain {
            client.write_u8(answer).await?;
        }
        if answer == b'S' {
            (client, server) = connection.decrypt_database(client, server, &["postgresql"]).await?;
            is_tls = true;
        }
        startup = read_startup(&mut client).await?;
    }
    server.write_all(&startup).await?;
    server.flush().await?;
    if connection.has_placeholders() {
        let user = parameter(&startup, "user").unwrap_or_default();
        let unread = login::relay(&connection, user, &mut client, &mut server).await?;
        client = rewound(unread, client);
    }

    let session = Session::new(connection, &startup, is_tls);
    // The login ends with a `ReadyForQuery`, as a batch does.
    session.ledger.lock().end_batch()?;
    let (mut requests, mut replies) = pipes(client, server);
    let outcome =
        relay(session.relay_requests(&mut requests), session.relay_replies(&mut replies)).await;
    if outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Unsupported) {
        session.connection.note_uninspectable(CHANNEL_BINDING);
        let advice =
            format!("reins: {CHANNEL_BINDING}, or list the host under `tunnel` in the policy");
        replies.write(&message(ERROR, &error_fields("FATAL", "28000", &advice))).await?;
        replies.to.shutdown().await?;
    }
    outcome
}

/// A message from before the login, with its length.
async fn read_startup(client: &mut Stream) -> io::Result<Vec<u8>> {
    let length = client.read_u32().await?;
    if !(8..=MAX_STARTUP).contains(&(length as usize)) {
        return Err(malformed("startup message"));
    }
    let mut startup = length.to_be_bytes().to_vec();
    startup.resize(length as usize, 0);
    client.read_exact(&mut startup[4..]).await?;
    Ok(startup)
}

fn parameter(startup: &[u8], name: &str) -> Option<String> {
    let words: Vec<_> = startup.get(8..)?.split(|&byte| byte == 0).collect();
    let pair = words.chunks_exact(2).rfind(|pair| pair[0] == name.as_bytes())?;
    Some(String::from_utf8_lossy(pair[1]).into_owned())
}

/// Whether a login is bound to the certificate that reins showed. Hiding the server's offer would
/// not help: the client would say that it could have bound it, and the server must then refuse
/// (RFC 5802, section 6).
fn binds_channel(body: &[u8]) -> bool {
    body.starts_with(b"SCRAM-SHA-256-PLUS\0")
}

struct Session {
    connection: Arc<Connection>,
    user: Option<String>,
    is_tls: bool,
    ledger: Mutex<Ledger>,
    refusals: Mutex<Refusals<String>>,
}

/// The plans of the prepared statements and portals that have any.
#[derive(Default)]
struct Prepared {
    statements: HashMap<Vec<u8>, Arc<Plan>>,
    portals: HashMap<Vec<u8>, Arc<Plan>>,
}

impl Session {
    fn new(connection: Arc<Connection>, startup: &[u8], is_tls: bool) -> Self {
        let user = parameter(startup, "user");
        let database = parameter(startup, "database").or(user.clone()).unwrap_or_default();
        let sets_path = memchr::memmem::find(startup, b"search_path").is_some();
        let schema = if sets_path { None } else { Some("public".into()) };
        let ledger = Ledger::new(Location::in_postgres(database, schema), connection.created());
        Self { connection, user, is_tls, ledger: Mutex::new(ledger), refusals: Mutex::default() }
    }

    async fn relay_requests(&self, pipe: &mut Half) -> io::Result<()> {
        let mut prepared = Prepared::default();
        let mut has_synced = false;
        let mut is_copy_ending = false;
        while pipe.has_more().await? {
            let (kind, length) = read_header(pipe).await?;
            match kind {
                QUERY => self.query(pipe, length).await?,
                PARSE => self.parse(pipe, length, &mut prepared).await?,
                BIND | EXECUTE | PASSWORD => self.short(pipe, kind, length, &mut prepared).await?,
                _ => {
                    // The server ignores a `Sync` during `COPY`, so the one after it ends no new batch.
                    let is_repeated = kind == SYNC && std::mem::take(&mut is_copy_ending);
                    if matches!(kind, SYNC | FUNCTION_CALL) && !is_repeated {
                        self.ledger.lock().end_batch()?;
                    }
                    pipe.write(&header(kind, length)).await?;
                    pipe.pass(length).await?;
                }
            }
            match kind {
                SYNC => has_synced = true,
                QUERY | EXECUTE => has_synced = false,
                COPY_DONE | COPY_FAIL => is_copy_ending = has_synced,
                _ => {}
            }
        }
        Ok(())
    }

    async fn authorize(&self, text: &[u8]) -> Result<Plan, String> {
        self.connection
            .authorize_sql(text, Dialect::Postgres, self.user.as_deref(), &self.ledger)
            .await
    }

    /// SQL that fails as soon as it is parsed, with its terminator.
    fn stand_in(&self, why: String) -> String {
        format!("SELECT '{}'::integer\0", self.refusals.lock().add(why))
    }

    /// Parses a stand-in as the unnamed statement. The server then skips to the next `Sync`.
    async fn refuse_extended(&self, pipe: &mut Half, why: String) -> io::Result<()> {
        pipe.write(&message(PARSE, format!("\0{}\0\0", self.stand_in(why)).as_bytes())).await
    }

    async fn query(&self, pipe: &mut Half, length: usize) -> io::Result<()> {
        let outcome = if length > MAX_STATEMENT {
            pipe.discard(length).await?;
            Err(self.connection.refuse_too_long().await)
        } else {
            let body = pipe.read(length).await?;
            let text = Reader(&body).until_nul().ok_or_else(|| malformed("query"))?;
            self.authorize(text).await.map(|plan| (body, plan))
        };
        let (body, plan) =
            outcome.unwrap_or_else(|why| (self.stand_in(why).into(), Plan::default()));
        self.ledger.lock().send(&plan)?;
        self.ledger.lock().end_batch()?;
        pipe.write(&header(QUERY, body.len())).await?;
        pipe.write(&body).await
    }

    async fn parse(
        &self,
        pipe: &mut Half,
        length: usize,
        prepared: &mut Prepared,
    ) -> io::Result<()> {
        if length > MAX_STATEMENT {
            pipe.discard(length).await?;
            return self.refuse_extended(pipe, self.connection.refuse_too_long().await).await;
        }
        let body = pipe.read(length).await?;
        let mut fields = Reader(&body);
        let (name, text) =
            fields.until_nul().zip(fields.until_nul()).ok_or_else(|| malformed("parse"))?;
        prepared.statements.remove(name);
        match self.authorize(text).await {
            Err(why) => return self.refuse_extended(pipe, why).await,
            Ok(plan) if plan.is_empty() => {}
            Ok(plan) => remember(&mut prepared.statements, name, Arc::new(plan))?,
        }
        pipe.write(&header(PARSE, length)).await?;
        pipe.write(&body).await
    }

    /// Messages of which only the start matters.
    async fn short(
        &self,
        pipe: &mut Half,
        kind: u8,
        length: usize,
        prepared: &mut Prepared,
    ) -> io::Result<()> {
        let start = pipe.read(length.min(MAX_SHORT_MESSAGE)).await?;
        let mut names = Reader(&start);
        let portal = names.until_nul().unwrap_or_default();
        match kind {
            PASSWORD if self.is_tls && binds_channel(&start) => {
                return Err(io::ErrorKind::Unsupported.into());
            }
            BIND => match prepared.statements.get(names.until_nul().unwrap_or_default()) {
                Some(plan) if !self.ledger.lock().still_owns(plan) => {
                    pipe.discard(length - start.len()).await?;
                    return self.refuse_extended(pipe, NO_LONGER_OWNED.into()).await;
                }
                Some(plan) => remember(&mut prepared.portals, portal, plan.clone())?,
                None => _ = prepared.portals.remove(portal),
            },
            EXECUTE => {
                let plan = prepared.portals.remove(portal).unwrap_or_default();
                self.ledger.lock().send(&plan)?;
            }
            _ => {}
        }
        pipe.write(&header(kind, length)).await?;
        pipe.write(&start).await?;
        pipe.pass(length - start.len()).await
    }

    async fn relay_replies(&self, pipe: &mut Half) -> io::Result<()> {
        let mut outcome = Outcome::Succeeded;
        while pipe.has_more().await? {
            let (kind, length) = read_header(pipe).await?;
            if kind == ERROR {
                outcome = Outcome::Failed;
            }
            if !matches!(kind, ERROR | READY) || length > MAX_SHORT_MESSAGE {
                pipe.write(&header(kind, length)).await?;
                pipe.pass(length).await?;
                continue;
            }
            let mut body = pipe.read(length).await?;
            if kind == READY {
                let transaction =
                    if body == b"I" { Transaction::Closed } else { Transaction::Open };
                self.ledger.lock().settle(outcome, transaction);
                outcome = Outcome::Succeeded;
            } else if let Some(why) = self.refusals.lock().take(&body) {
                body =
                    error_fields("ERROR", "42501", &format!("reins refused this statement: {why}"));
            }
            pipe.write(&message(kind, &body)).await?;
        }
        Ok(())
    }
}

fn remember(
    plans: &mut HashMap<Vec<u8>, Arc<Plan>>,
    name: &[u8],
    plan: Arc<Plan>,
) -> io::Result<()> {
    if plans.len() > MAX_PREPARED {
        return Err(io::Error::other("too many prepared statements"));
    }
    plans.insert(name.to_vec(), plan);
    Ok(())
}
