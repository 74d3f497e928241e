//! Reads a connection's first bytes, from whichever side speaks first.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::connection::Connection;
use crate::sniff::{self, Protocol, SILENCE};
use crate::stream::{Stream, rewound, watched};

const READ_SIZE: usize = 2048;

/// Both sides of a connection, with nothing missing from either stream.
pub struct Identified {
    pub protocol: Protocol,
    pub client: Stream,
    pub server: Option<Stream>,
}

impl Connection {
    /// If there is no `server` yet and the client stays silent, judges the connection and uses `open`.
    ///
    /// Fails if both sides close without a byte, as a pool's spare connection does. Nothing has
    /// passed then, so there is nothing to judge.
    pub(super) async fn identify(
        self: &Arc<Self>,
        mut client: Stream,
        mut server: Option<Stream>,
        open: impl Future<Output = io::Result<Stream>>,
    ) -> io::Result<Identified> {
        let mut request = Vec::new();
        let mut greeting = Vec::new();
        let mut open = pin!(open);
        if server.is_none() {
            match timeout(SILENCE, hear_client(&mut client, &mut request)).await {
                Ok(Ok(None)) if self.is_admitted(&self.to) => {}
                Ok(heard) => {
                    let protocol = heard?.ok_or(io::ErrorKind::UnexpectedEof)?;
                    return Ok(Identified { protocol, client: resumed(request, client), server });
                }
                Err(_silence) => self.admit(self.to.clone()).await?,
            }
        }
        let server_speaks = async {
            let server = connected(&mut server, open.as_mut()).await?;
            hear_server(server, &mut greeting).await
        };
        // A side that closes without a byte may still be listening, so the other is heard out.
        let protocol = tokio::select! {
            biased;
            heard = hear_client(&mut client, &mut request) => match heard? {
                None => {
                    let server = connected(&mut server, open).await?;
                    server.shutdown().await?;
                    hear_server(server, &mut greeting).await?
                }
                protocol => protocol,
            },
            heard = server_speaks => match heard? {
                None => {
                    client.shutdown().await?;
                    hear_client(&mut client, &mut request).await?
                }
                protocol => protocol,
            },
        };
        let protocol = protocol.ok_or(io::ErrorKind::UnexpectedEof)?;
        let server = server.map(|server| rewound(greeting, server));
        Ok(Identified { protocol, client: resumed(request, client), server })
    }
}

/// The client's stream from its start. If its first bytes have told no protocol yet, it is cut off
/// should they turn out to start one that is judged.
fn resumed(opening: Vec<u8>, client: Stream) -> Stream {
    if opening.is_empty() || !matches!(sniff::by_client(&opening), Ok(None)) {
        return rewound(opening, client);
    }
    watched(rewound(opening, client), |read| match sniff::by_client(read)? {
        None => Ok(false),
        Some(Protocol::Other) => Ok(true),
        Some(_) => Err(io::Error::other("the request began too slowly to be judged")),
    })
}

async fn connected<'a>(
    server: &'a mut Option<Stream>,
    open: Pin<&mut impl Future<Output = io::Result<Stream>>>,
) -> io::Result<&'a mut Stream> {
    match server {
        Some(server) => Ok(server),
        None => Ok(server.insert(open.await?)),
    }
}

/// `None` if the client closes without a byte.
async fn hear_client(client: &mut Stream, read: &mut Vec<u8>) -> io::Result<Option<Protocol>> {
    loop {
        if let Some(protocol) = sniff::by_client(read)? {
            return Ok(Some(protocol));
        }
        read.reserve(READ_SIZE);
        let count = match sniff::patience(read) {
            Some(patience) => timeout(patience, client.read_buf(read)).await.unwrap_or(Ok(0))?,
            None => client.read_buf(read).await?,
        };
        if count == 0 {
            return Ok((!read.is_empty()).then_some(Protocol::Other));
        }
    }
}

/// `None` if the server closes without a byte.
async fn hear_server(server: &mut Stream, read: &mut Vec<u8>) -> io::Result<Option<Protocol>> {
    read.reserve(READ_SIZE);
    if read.is_empty() && server.read_buf(read).await? == 0 {
        return Ok(None);
    }
    loop {
        if let Some(protocol) = sniff::by_server(read) {
            return Ok(Some(protocol));
        }
        // A greeting of a byte or two may be all that there is.
        if timeout(SILENCE, server.read_buf(read)).await.unwrap_or(Ok(0))? == 0 {
            return Ok(Some(Protocol::Other));
        }
    }
}
