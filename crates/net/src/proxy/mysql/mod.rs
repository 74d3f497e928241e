//! The client and server protocol of MySQL and MariaDB.

mod handshake;
mod login;
mod packets;
mod replies;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;

use self::handshake::{Login, read_packet};
use self::packets::{ERROR, MAX_PACKET, header, packet, pass_payload, read_header};
use self::replies::{Expected, Replies};
use super::pipe::{Half, pipes, relay};
use super::refusals::Refusals;
use super::statements::{MAX_STATEMENT, NO_LONGER_OWNED};
use crate::connection::Connection;
use crate::database::ownership::{Ledger, Location, Plan};
use crate::database::sql::Dialect;
use crate::dial::Traffic;
use crate::stream::{Stream, rewound, tunnel};
use crate::wire::Reader;

/// Errors, confirmations and a prepared statement's id all fit in this much of a packet.
const MAX_SHORT_PACKET: usize = 2048;
/// MariaDB's name for the statement that was prepared last.
const LAST_PREPARED: u32 = u32::MAX;
/// `ER_SPECIFIC_ACCESS_DENIED_ERROR`, and its SQLSTATE.
const ACCESS_DENIED: u16 = 1227;
const ACCESS_DENIED_STATE: &str = "#42000";

// The first byte of a command.
const QUIT: u8 = 0x01;
const INIT_DB: u8 = 0x02;
const QUERY: u8 = 0x03;
const DROP_DB: u8 = 0x06;
const SHUTDOWN: u8 = 0x08;
const CHANGE_USER: u8 = 0x11;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const SEND_LONG_DATA: u8 = 0x18;
const CLOSE_STATEMENT: u8 = 0x19;
const RESET_CONNECTION: u8 = 0x1f;
const BULK_EXECUTE: u8 = 0xfa;

pub async fn serve(connection: Arc<Connection>, mut client: Stream) -> io::Result<()> {
    let mut server = connection.server(Traffic::Other).await?;
    let mut greeting = read_packet(&mut server).await?;
    let offered = handshake::withdraw_compression(&mut greeting)?;
    client.write_all(&greeting).await?;
    let mut response = read_packet(&mut client).await?;
    let is_tls = handshake::requests_tls(&response);
    if is_tls {
        server.write_all(&response).await?;
        if connection.may_go_uninspected().await {
            return tunnel(client, server).await;
        }
        (client, server) = connection.decrypt_database(client, server, &[]).await?;
        response = read_packet(&mut client).await?;
    }
    let login = Login::parse(&mut response, offered)?;
    if connection.has_placeholders() {
        let salt = handshake::salt(&greeting).unwrap_or_default();
        let relay = login::Relay { connection: &connection, client: &mut client, server: &mut server, is_tls };
        let unsent = relay.run(response, login.proof.clone(), salt).await?;
        server = rewound(unsent, server);
    } else {
        server.write_all(&response).await?;
        server.flush().await?;
    }

    let location = Location { database: login.database.clone(), schema: None };
    let session = Session {
        ledger: Mutex::new(Ledger::new(location, connection.created())),
        connection,
        replies: Mutex::default(),
        refusals: Mutex::default(),
        prepared: Mutex::default(),
    };
    let (mut requests, mut replies) = pipes(client, server);
    let outcome =
        relay(session.relay_requests(&mut requests, login), session.relay_replies(&mut replies))
            .await;
    if is_tls && session.replies.lock().was_left_after_certificate_proof() {
        let why = "the client checks the server's certificate against its password";
        session.connection.note_uninspectable(why);
    }
    outcome
}

/// A command, which may have come in several packets.
struct Command {
    /// Cut short if it is over the limit.
    payload: Vec<u8>,
    is_too_long: bool,
    /// The sequence number that the client expects of the reply.
    reply_sequence: u8,
}

impl Command {
    async fn read(pipe: &mut Half, mut length: usize) -> io::Result<Self> {
        let mut command = Self { payload: Vec::new(), is_too_long: false, reply_sequence: 1 };
        loop {
            command.is_too_long |= command.payload.len() + length > MAX_STATEMENT;
            if command.is_too_long {
                pipe.discard(length).await?;
            } else {
                pipe.read_into(&mut command.payload, length).await?;
            }
            if length < MAX_PACKET {
                return Ok(command);
            }
            (length, _) = read_header(pipe).await?;
            command.reply_sequence = command.reply_sequence.wrapping_add(1);
        }
    }

    async fn write(&self, pipe: &mut Half) -> io::Result<()> {
        let mut rest = &self.payload[..];
        for sequence in 0..self.reply_sequence {
            let (packet, after) = rest.split_at(rest.len().min(MAX_PACKET));
            pipe.write(&header(packet.len(), sequence)).await?;
            pipe.write(packet).await?;
            rest = after;
        }
        Ok(())
    }
}

struct Refusal {
    why: String,
    reply_sequence: u8,
}

struct Session {
    connection: Arc<Connection>,
    ledger: Mutex<Ledger>,
    replies: Mutex<Replies>,
    refusals: Mutex<Refusals<Refusal>>,
    /// The plans of the prepared statements that have any, by id.
    prepared: Mutex<HashMap<u32, Arc<Plan>>>,
}

impl Session {
    async fn relay_requests(&self, pipe: &mut Half, mut login: Login) -> io::Result<()> {
        let mut is_file_wrapping = false;
        while pipe.has_more().await? {
            let (length, sequence) = read_header(pipe).await?;
            // Only a command has the number 0, except where the numbers of a long file wrap round.
            if sequence != 0 || is_file_wrapping {
                let last = pass_payload(pipe, &[], length, sequence).await?;
                is_file_wrapping = last == u8::MAX && length > 0;
                continue;
            }
            let mut command = Command::read(pipe, length).await?;
            let expected = match self.authorize(&command, &mut login).await {
                Ok(expected) => expected,
                Err(why) => {
                    command = self.stand_in(&command, why);
                    Some(Expected::Results(Arc::default()))
                }
            };
            self.expect(expected, command.reply_sequence)?;
            command.write(pipe).await?;
        }
        Ok(())
    }

    /// Returns the kind of reply that the command gets, if any, or the reason for a refusal.
    async fn authorize(
        &self,
        command: &Command,
        login: &mut Login,
    ) -> Result<Option<Expected>, String> {
        let Some((&kind, body)) = command.payload.split_first() else { return Ok(None) };
        if command.is_too_long {
            return Err(self.connection.refuse_too_long().await);
        }
        let id = Reader(body).u32_le().unwrap_or_default();
        let quoted = || format!("`{}`", String::from_utf8_lossy(body).replace('`', "``"));
        let plan = match kind {
            QUERY => {
                self.authorize_sql(login.query_text(body).ok_or("it is malformed")?, login).await?
            }
            PREPARE => {
                self.prepared.lock().remove(&LAST_PREPARED);
                let plan = self.authorize_sql(body, login).await?;
                self.prepared.lock().insert(LAST_PREPARED, plan.clone());
                return Ok(Some(Expected::StatementId(plan)));
            }
            EXECUTE | BULK_EXECUTE => {
                let plan = self.prepared.lock().get(&id).cloned().unwrap_or_default();
                if !self.ledger.lock().still_owns(&plan) {
                    return Err(NO_LONGER_OWNED.into());
                }
                plan
            }
            INIT_DB => self.authorize_sql(format!("USE {}", quoted()).as_bytes(), login).await?,
            DROP_DB => {
                self.authorize_sql(format!("DROP DATABASE {}", quoted()).as_bytes(), login).await?
            }
            SHUTDOWN => self.authorize_sql(b"SHUTDOWN", login).await?,
            CHANGE_USER => {
                login.change_user(body).ok_or("it is malformed")?;
                Arc::new(Plan::reset(Some(Location {
                    database: login.database.clone(),
                    schema: None,
                })))
            }
            RESET_CONNECTION => Arc::new(Plan::reset(None)),
            CLOSE_STATEMENT => {
                self.prepared.lock().remove(&id);
                return Ok(None);
            }
            QUIT | SEND_LONG_DATA => return Ok(None),
            _ => Arc::default(),
        };
        Ok(Some(Expected::Results(plan)))
    }

    async fn authorize_sql(&self, text: &[u8], login: &Login) -> Result<Arc<Plan>, String> {
        let user = Some(login.user.as_str());
        self.connection.authorize_sql(text, Dialect::Mysql, user, &self.ledger).await.map(Arc::new)
    }

    /// A syntax error, which the server quotes.
    fn stand_in(&self, refused: &Command, why: String) -> Command {
        let mark =
            self.refusals.lock().add(Refusal { why, reply_sequence: refused.reply_sequence });
        // Unlike a query, a `PREPARE` has one form whatever the capabilities. In place of another, it
        // also fails an `EXECUTE` of the last statement that the client has sent ahead.
        Command {
            payload: [&[PREPARE], mark.as_bytes()].concat(),
            is_too_long: false,
            reply_sequence: 1,
        }
    }

    fn expect(&self, expected: Option<Expected>, sequence: u8) -> io::Result<()> {
        let mut replies = self.replies.lock();
        replies.has_seen_command = true;
        let Some(expected) = expected else { return Ok(()) };
        let mut ledger = self.ledger.lock();
        if let Expected::Results(plan) = &expected {
            ledger.send(plan)?;
        }
        ledger.end_batch()?;
        replies.expect(expected, sequence);
        Ok(())
    }

    async fn relay_replies(&self, pipe: &mut Half) -> io::Result<()> {
        while pipe.has_more().await? {
            let (length, sequence) = read_header(pipe).await?;
            let start = pipe.read(length.min(MAX_SHORT_PACKET)).await?;
            let prepared = self.replies.lock().observe(&start, sequence, &mut self.ledger.lock());
            if let Some((id, plan)) = prepared {
                self.prepared.lock().insert(id, plan);
            }
            let is_error = start.first() == Some(&ERROR) && length == start.len();
            let refusal = if is_error { self.refusals.lock().take(&start) } else { None };
            match refusal {
                Some(refusal) => pipe.write(&refusal.packet()).await?,
                None => {
                    let last = pass_payload(pipe, &start, length, sequence).await?;
                    self.replies.lock().last_sequence = last;
                }
            }
        }
        Ok(())
    }
}

impl Refusal {
    fn packet(&self) -> Vec<u8> {
        let text = format!("{ACCESS_DENIED_STATE}reins refused this statement: {}", self.why);
        let payload = [&[ERROR][..], &ACCESS_DENIED.to_le_bytes(), text.as_bytes()].concat();
        packet(self.reply_sequence, &payload)
    }
}
