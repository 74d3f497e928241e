//! PostgreSQL's wire protocol, version 3.

mod login;
mod messages;
mod requests;
mod scram;
mod session;
mod statistics;
mod turn;

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use self::messages::{ERROR, error_fields, message};
use self::requests::Requests;
use self::session::Session;
use super::pipe::{malformed, pipes, relay};
use crate::connection::Connection;
use crate::database::ownership::Location;
use crate::dial::Traffic;
use crate::stream::{Stream, rewound, tunnel};

const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
const KERBEROS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x30];
const MAX_STARTUP: usize = 10_000;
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
    let user = parameter(&startup, "user");
    if connection.has_placeholders() {
        let user = user.clone().unwrap_or_default();
        let unread = login::relay(&connection, user, &mut client, &mut server).await?;
        client = rewound(unread, client);
    }

    let database = parameter(&startup, "database").or(user.clone()).unwrap_or_default();
    let sets_path = memchr::memmem::find(&startup, b"search_path").is_some();
    let schema = if sets_path { None } else { Some("public".into()) };
    let (pipe, replies) = pipes(client, server);
    let session = Session::new(connection, Location::in_postgres(database, schema), replies);
    // The login ends with a `ReadyForQuery`, as a batch does.
    session.ledger.lock().end_batch()?;
    let requests = Requests::new(&session, pipe, user, is_tls);
    let outcome = relay(requests.relay(), session.relay_replies()).await;
    if outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Unsupported) {
        session.connection.note_uninspectable(CHANNEL_BINDING);
        let advice =
            format!("reins: {CHANNEL_BINDING}, or list the host under `tunnel` in the policy");
        let mut replies = session.replies.take().await;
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
