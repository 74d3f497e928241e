//! PostgreSQL, statement by statement.
//!
//! A refused statement is swapped for one that must fail, and that failure is reworded on its way
//! back. The server thus keeps the order of replies and the state of the transaction right.

mod sql;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use reins_policy::Verdict;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};

use crate::connection::{Connection, Stream, rewound, tunnel};
use crate::{Inspection, Ruling};

const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
const KERBEROS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x30];
const LONGEST_OPENING: u32 = 10_000;
const LONGEST_STATEMENT: u32 = 32 << 20;
const MARK: &str = "reins-refusal-";
const BOUND_LOGIN: &[u8] = b"SCRAM-SHA-256-PLUS\0";

/// A message from before the login, with its length.
async fn read_opening(client: &mut Stream) -> io::Result<Vec<u8>> {
    let length = client.read_u32().await?;
    let mut message = vec![
        0;
        (8..=LONGEST_OPENING)
            .contains(&length)
            .then_some(length as usize)
            .ok_or(io::ErrorKind::InvalidData)?
    ];
    message[..4].copy_from_slice(&length.to_be_bytes());
    client.read_exact(&mut message[4..]).await.map(|_| message)
}

/// `starts_with_tls` is for a client that skips the request for it.
pub async fn serve(
    connection: Arc<Connection>,
    mut client: Stream,
    starts_with_tls: bool,
) -> io::Result<()> {
    connection.admit(connection.to.clone()).await?;
    let (mut server, host, network) =
        (connection.server().await?, connection.to.host(), &connection.network);
    let mut opening =
        if starts_with_tls { TLS_REQUEST.to_vec() } else { read_opening(&mut client).await? };
    while opening == TLS_REQUEST || opening == KERBEROS_REQUEST {
        if opening == TLS_REQUEST && network.pinning_hosts.lock().contains(&host) {
            let ruling = Ruling {
                verdict: Verdict::Ask,
                source: "sql".into(),
                text: "the client pins the server's certificate, so its statements cannot be seen"
                    .into(),
            };
            connection
                .inspect(Inspection {
                    target: format!("any SQL to {}", connection.to.endpoint()),
                    ruling: Some(ruling),
                    ..Inspection::default()
                })
                .await?;
            return tunnel(
                rewound(if starts_with_tls { Vec::new() } else { opening }, client),
                server,
            )
            .await;
        }
        let has_tls = opening == TLS_REQUEST
            && server.write_all(&opening).await.and(server.read_u8().await)? == b'S';
        if !starts_with_tls {
            client.write_all(if has_tls { b"S" } else { b"N" }).await?;
        }
        if has_tls {
            // Most clients check no certificate. One that does is shown a trusted one only if the server's was.
            let doubt = Arc::new(AtomicBool::new(false));
            server = network.tls.connect(server, &host, &[], Some(doubt.clone())).await?.0;
            let accepted =
                connection.accept_tls(client, &host, !doubt.load(SeqCst), &["postgresql"]).await;
            client =
                accepted.inspect_err(|_| _ = network.pinning_hosts.lock().insert(host.clone()))?;
        }
        opening = read_opening(&mut client).await?;
    }
    server.write_all(&opening).await?;
    server.flush().await?;
    let ((from_client, to_client), (from_server, to_server)) =
        (tokio::io::split(client), tokio::io::split(server));
    let session = Session {
        connection: &connection,
        database: setting(&opening, "database").or(setting(&opening, "user")),
        user: setting(&opening, "user"),
    };
    let replies = relay(from_server, to_client, b"ER", |kind, body| {
        std::future::ready(Ok(reword(kind, body)))
    });
    tokio::pin!(replies);
    tokio::select! {
        sent = relay(from_client, to_server, b"QP", |kind, body| session.judge(kind, body)) => sent.and(replies.await),
        ended = &mut replies => ended,
    }
}

fn setting(opening: &[u8], name: &str) -> Option<String> {
    let words: Vec<_> = opening.get(8..)?.split(|&byte| byte == 0).collect();
    words
        .chunks_exact(2)
        .rfind(|pair| pair[0] == name.as_bytes())
        .map(|pair| String::from_utf8_lossy(pair[1]).into_owned())
}

/// Copies messages, passing the bodies of those of some `kinds` through `edit`.
async fn relay<Edited: Future<Output = io::Result<Vec<u8>>>>(
    from: impl AsyncRead + Unpin,
    to: impl AsyncWrite + Unpin,
    kinds: &[u8],
    edit: impl Fn(u8, Vec<u8>) -> Edited,
) -> io::Result<()> {
    let (mut from, mut to) = (BufReader::new(from), BufWriter::new(to));
    while let Ok(kind) = from.read_u8().await {
        let length = from.read_u32().await?.checked_sub(4).ok_or(io::ErrorKind::InvalidData)?;
        to.write_u8(kind).await?;
        if !kinds.contains(&kind) {
            to.write_u32(length + 4).await?;
            match from.buffer().get(..length as usize) {
                Some(body) => to
                    .write_all(body)
                    .await
                    .map(|()| tokio::io::AsyncBufReadExt::consume(&mut from, length as usize))?,
                None => tokio::io::copy_buf(&mut (&mut from).take(length.into()), &mut to)
                    .await
                    .map(drop)?,
            }
        } else if length <= LONGEST_STATEMENT {
            let mut body = vec![0; length as usize];
            from.read_exact(&mut body).await?;
            let body = edit(kind, body).await?;
            to.write_u32(body.len() as u32 + 4).await?;
            to.write_all(&body).await?;
        } else {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if from.buffer().is_empty() {
            to.flush().await?;
        }
    }
    to.shutdown().await
}

/// Turns the failure of a stand-in into the refusal, and withdraws the login that no proxy can pass.
fn reword(kind: u8, mut body: Vec<u8>) -> Vec<u8> {
    if kind == b'R' {
        let offer =
            memchr::memmem::find(&body, BOUND_LOGIN).filter(|_| body.starts_with(&[0, 0, 0, 10]));
        offer.into_iter().for_each(|at| drop(body.drain(at..at + BOUND_LOGIN.len())));
        return body;
    }
    let text = String::from_utf8_lossy(&body);
    let why = text.split_once(MARK).and_then(|(_, rest)| {
        hex::decode(rest.split(|digit: char| !digit.is_ascii_hexdigit()).next()?).ok()
    });
    why.map_or(body.clone(), |why| {
        [b"SERROR\0VERROR\0C42501\0Mreins refused this statement: ", &why[..], b"\0\0"].concat()
    })
}

struct Session<'a> {
    connection: &'a Arc<Connection>,
    database: Option<String>,
    user: Option<String>,
}

impl Session<'_> {
    /// A `Query` is its SQL. A `Parse` has a name before that, and types after.
    async fn judge(&self, kind: u8, body: Vec<u8>) -> io::Result<Vec<u8>> {
        let end_of = |start: usize| {
            memchr::memchr(0, &body[start..])
                .map(|length| start + length)
                .ok_or(io::ErrorKind::InvalidData)
        };
        let start = if kind == b'P' { end_of(0)? + 1 } else { 0 };
        let (end, to) = (end_of(start)?, &self.connection.to);
        let text = String::from_utf8_lossy(&body[start..end]).into_owned();
        let request = json!({"protocol": "postgres", "host": to.host(), "port": to.port(), "database": self.database, "user": self.user});
        let judge = move |connection: &Connection| {
            let shown = text.split_whitespace().take(400).collect::<Vec<_>>().join(" ");
            let (target, ruling) = (
                format!("{shown} on {}", connection.to.endpoint()),
                rule_on(connection, request, &text),
            );
            // Rows may hold tokens of the application's own, so only known secrets are looked for.
            let inspection = Inspection { target, headers: text, ruling, ..Inspection::default() };
            Ok(connection.network.gate.inspect(
                &connection.origin,
                connection.to.endpoint(),
                &inspection,
            ))
        };
        Ok(match self.connection.waiting(judge).await? {
            Ok(()) => body,
            Err(why) => [
                &body[..start],
                format!("SELECT '{MARK}{}'::integer", hex::encode(why.replace('\0', "")))
                    .as_bytes(),
                &body[end..],
            ]
            .concat(),
        })
    }
}

fn rule_on(connection: &Connection, mut request: serde_json::Value, text: &str) -> Option<Ruling> {
    let rulings = sql::statements(text).into_iter().filter_map(|statement| {
        let by_rule = connection.network.rules.as_ref().and_then(|rules| {
            (request["verb"], request["tables"], request["unbounded"]) =
                (json!(statement.verb), json!(statement.tables), json!(statement.is_unbounded));
            request["sql"] = json!(text);
            rules.rule_on(&request)
        });
        by_rule.or_else(|| {
            statement.doubt().map(|text| Ruling {
                verdict: Verdict::Ask,
                source: "sql".into(),
                text,
            })
        })
    });
    rulings.max_by_key(|ruling| ruling.verdict)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_pass_unchanged_or_end_the_connection() {
        let sample = b"Q\0\0\0\x0dselect 1\0S\0\0\0\x04E\0\0\0\x08Mx\0\0";
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        for bytes in crate::mutations(sample)
            .filter(|bytes| bytes.get(1) == Some(&0))
            .take(1000)
            .chain([sample.to_vec()])
        {
            let mut passed = Vec::new();
            let outcome =
                runtime.block_on(relay(&bytes[..], &mut passed, b"QE", async |kind, body| {
                    Ok(reword(kind, body))
                }));
            assert!(
                bytes.starts_with(&passed) && (outcome.is_err() || passed == bytes),
                "{bytes:?}"
            );
            setting(&bytes, "user");
        }
    }
}
