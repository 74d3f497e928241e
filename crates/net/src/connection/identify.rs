//! Reads a connection's first bytes, from whichever side speaks first.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::Connection;
use crate::sniff::{self, Protocol};
use crate::stream::{Stream, rewound};

/// A client that is silent for this long is waiting for its server to speak first.
const SILENCE: Duration = Duration::from_millis(500);
const READ_SIZE: usize = 2048;

/// Both sides of a connection, with nothing missing from either stream.
pub struct Identified {
    pub protocol: Protocol,
    pub client: Stream,
    pub server: Option<Stream>,
}

impl Connection {
    /// If there is no `server` yet and the client stays silent, judges the connection and uses `open`.
    pub(super) async fn identify(
        self: &Arc<Self>,
        mut client: Stream,
        mut server: Option<Stream>,
        open: impl Future<Output = io::Result<Stream>>,
    ) -> io::Result<Identified> {
        let mut request = Vec::new();
        let mut greeting = Vec::new();
        if server.is_none() {
            if let Ok(protocol) = timeout(SILENCE, hear_client(&mut client, &mut request)).await {
                if request.is_empty() && !self.is_admitted(&self.to) {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                return Ok(Identified {
                    protocol: protocol?,
                    client: rewound(request, client),
                    server,
                });
            }
            self.admit(self.to.clone()).await?;
        }
        let server_speaks = async {
            let server = match &mut server {
                Some(server) => server,
                None => server.insert(open.await?),
            };
            hear_server(server, &mut greeting).await
        };
        let protocol = tokio::select! {
            biased;
            protocol = hear_client(&mut client, &mut request) => protocol?,
            protocol = server_speaks => protocol?,
        };
        let server = server.map(|server| rewound(greeting, server));
        Ok(Identified { protocol, client: rewound(request, client), server })
    }
}

async fn hear_client(client: &mut Stream, read: &mut Vec<u8>) -> io::Result<Protocol> {
    loop {
        if let Some(protocol) = sniff::by_client(read)? {
            return Ok(protocol);
        }
        read.reserve(READ_SIZE);
        if client.read_buf(read).await? == 0 {
            return Ok(Protocol::Other);
        }
    }
}

async fn hear_server(server: &mut Stream, read: &mut Vec<u8>) -> io::Result<Protocol> {
    read.reserve(READ_SIZE);
    let mut count = server.read_buf(read).await?;
    while count > 0 {
        if let Some(protocol) = sniff::by_server(read) {
            return Ok(protocol);
        }
        // A greeting of a byte or two may be all that there is.
        count = timeout(SILENCE, server.read_buf(read)).await.unwrap_or(Ok(0))?;
    }
    Ok(Protocol::Other)
}
