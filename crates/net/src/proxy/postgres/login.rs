//! Relays a login, with the real password in the place of a placeholder.

use std::io;
use std::sync::Arc;

use md5::{Digest, Md5};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::messages::{AUTHENTICATION, ERROR, NEGOTIATION, PASSWORD, error_fields, message};
use super::scram::Exchange;
use crate::authorizer::refusal;
use crate::connection::Connection;
use crate::proxy::passwords::{Password, Proof};
use crate::proxy::pipe::malformed;
use crate::stream::Stream;
use crate::wire::Reader;

/// The server's own limit on what a client logs in with.
const MAX_MESSAGE: usize = 64 << 10;
/// The mechanism's name, which the length of the first message follows.
const SCRAM: &[u8] = b"SCRAM-SHA-256\0";

// How the body of an authentication message starts.
const CLEARTEXT: [u8; 4] = [0, 0, 0, 3];
const MD5: [u8; 4] = [0, 0, 0, 5];
const SASL: [u8; 4] = [0, 0, 0, 10];
const SASL_CONTINUE: [u8; 4] = [0, 0, 0, 11];
const SASL_FINAL: [u8; 4] = [0, 0, 0, 12];

enum Method {
    Cleartext,
    Md5 { user: String, salt: Vec<u8> },
    Scram(Exchange),
}

impl Method {
    /// The body of the client's last message, and that of the server's if it proves the password too.
    fn proofs(&self, password: &str) -> (Vec<u8>, Option<Vec<u8>>) {
        match self {
            Self::Cleartext => (format!("{password}\0").into(), None),
            Self::Md5 { user, salt } => {
                let stored = hex::encode(Md5::digest(format!("{password}{user}")));
                let salted = hex::encode(Md5::digest([stored.as_bytes(), salt].concat()));
                (format!("md5{salted}\0").into(), None)
            }
            Self::Scram(exchange) => {
                let (client, server) = exchange.final_messages(password);
                (client.into(), Some([&SASL_FINAL, server.as_bytes()].concat()))
            }
        }
    }
}

/// Stops where the login takes a turn that has no password in it. Returns what has been read from
/// the client and not passed on.
pub async fn relay(
    connection: &Arc<Connection>,
    user: String,
    client: &mut Stream,
    server: &mut Stream,
) -> io::Result<Vec<u8>> {
    let (mut kind, mut request) = pass(server, client).await?;
    if kind == NEGOTIATION {
        (kind, request) = pass(server, client).await?;
    }
    let Some((code @ (&CLEARTEXT | &MD5 | &SASL), salt)) = request.split_first_chunk() else {
        return Ok(Vec::new());
    };
    if kind != AUTHENTICATION {
        return Ok(Vec::new());
    }
    let (kind, mut response) = read(client).await?;
    if kind != PASSWORD || *code == SASL && !response.starts_with(SCRAM) {
        return Ok(message(kind, &response));
    }
    let method = match *code {
        CLEARTEXT => Method::Cleartext,
        MD5 => Method::Md5 { user, salt: salt.to_vec() },
        _ => {
            write(server, kind, &response).await?;
            let (_, challenge) = pass(server, client).await?;
            let Some(server_first) = challenge.strip_prefix(&SASL_CONTINUE) else {
                return Ok(Vec::new());
            };
            let (kind, client_final) = read(client).await?;
            let client_first = response.get(SCRAM.len() + 4..).unwrap_or_default();
            let exchange = Exchange::parse(client_first, server_first, &client_final);
            response = client_final;
            match exchange {
                Some(exchange) if kind == PASSWORD => Method::Scram(exchange),
                _ => return Ok(message(kind, &response)),
            }
        }
    };
    finish(connection, Arc::new(method), response, client, server).await?;
    Ok(Vec::new())
}

/// Passes on the client's proof, and the server's answer to it.
async fn finish(
    connection: &Arc<Connection>,
    method: Arc<Method>,
    response: Vec<u8>,
    client: &mut Stream,
    server: &mut Stream,
) -> io::Result<()> {
    let proof: Proof = {
        let (method, response) = (method.clone(), response.clone());
        Arc::new(move |password| method.proofs(password).0 == response)
    };
    match connection.password_of(&proof).await? {
        Password::Refused(why) => {
            let text = format!("reins refused this login: {why}");
            write(client, ERROR, &error_fields("FATAL", "28000", &text)).await?;
            Err(refusal(why))
        }
        Password::Other => {
            write(server, PASSWORD, &response).await?;
            let (kind, mut answer) = read(server).await?;
            if kind == ERROR
                && let Some(cause) = connection.explain_failed_login(&proof).await?
            {
                answer = error_fields("FATAL", "28P01", &format!("{}; {cause}", text_of(&answer)));
            }
            write(client, kind, &answer).await
        }
        Password::Approved(password) => {
            let both = move |_: &Connection| {
                (method.proofs(&password.real), method.proofs(&password.placeholder).1)
            };
            let ((real_proof, expected), for_client) = connection.blocking(both).await?;
            write(server, PASSWORD, &real_proof).await?;
            let (kind, mut answer) = read(server).await?;
            if kind == AUTHENTICATION
                && let Some((expected, for_client)) = expected.zip(for_client)
            {
                if answer != expected {
                    return Err(malformed("proof from the server"));
                }
                answer = for_client;
            }
            write(client, kind, &answer).await
        }
    }
}

/// The message among an error's fields.
fn text_of(error: &[u8]) -> String {
    let mut fields = Reader(error);
    let text = std::iter::from_fn(|| fields.until_nul()).find_map(|field| field.strip_prefix(b"M"));
    String::from_utf8_lossy(text.unwrap_or_default()).into_owned()
}

/// One message's kind and body, and not a byte more.
async fn read(stream: &mut Stream) -> io::Result<(u8, Vec<u8>)> {
    let kind = stream.read_u8().await?;
    let length = (stream.read_u32().await? as usize).checked_sub(4);
    let length =
        length.filter(|length| *length <= MAX_MESSAGE).ok_or_else(|| malformed("login"))?;
    let mut body = vec![0; length];
    stream.read_exact(&mut body).await?;
    Ok((kind, body))
}

async fn write(stream: &mut Stream, kind: u8, body: &[u8]) -> io::Result<()> {
    stream.write_all(&message(kind, body)).await?;
    stream.flush().await
}

async fn pass(from: &mut Stream, to: &mut Stream) -> io::Result<(u8, Vec<u8>)> {
    let (kind, body) = read(from).await?;
    write(to, kind, &body).await?;
    Ok((kind, body))
}
