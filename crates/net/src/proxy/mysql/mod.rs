//! The client and server protocol of MySQL and MariaDB.

mod counter;
mod handshake;
mod login;
mod packets;
mod replies;
mod requests;
mod session;

use std::io;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;

use self::handshake::{Login, read_packet};
use self::requests::Requests;
use self::session::Session;
use super::pipe::{pipes, relay};
use crate::connection::Connection;
use crate::database::ownership::Location;
use crate::dial::Traffic;
use crate::stream::{Stream, rewound, tunnel};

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
    let mut salt = handshake::salt(&greeting).unwrap_or_default();
    if connection.has_placeholders() {
        let relay = login::Relay {
            connection: &connection,
            client: &mut client,
            server: &mut server,
            is_tls,
        };
        let unsent = relay.run(response, login.proof.clone(), &mut salt).await?;
        server = rewound(unsent, server);
    } else {
        server.write_all(&response).await?;
        server.flush().await?;
    }

    let location = Location { database: login.database.clone(), schema: None };
    let (pipe, replies) = pipes(client, server);
    let session = Session::new(connection, location, replies);
    let requests = Requests { session: &session, pipe, login, salt };
    let outcome = relay(requests.relay(), session.relay_replies()).await;
    if is_tls && session.replies.lock().was_left_after_certificate_proof() {
        let why = "the client checks the server's certificate against its password";
        session.connection.note_uninspectable(why);
    }
    outcome
}
