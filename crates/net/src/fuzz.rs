//! Runs one connection through the proxy in memory, for property tests and for fuzzing.

#![allow(clippy::unwrap_used, reason = "a failure here is a test's")]

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use reins_model::{Endpoint, Verdict};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use crate::authorizer::{Admission, Authorizer, CredentialUse, Lookup, Message, Origin, Ruling};
use crate::connection::Connection;
use crate::credentials::Broker;
use crate::destination::Destination;
use crate::login::{Clearance, Login, Presented};
use crate::network::Network;
use crate::proxy_settings::ProxySettings;
use crate::setup::Setup;
use crate::sniff::{self, Protocol};
use crate::tls::{Tls, TrustFiles};

const MYSQL_HEADER: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(20);

static NETWORK: LazyLock<Arc<Network>> = LazyLock::new(|| {
    let folder = std::env::temp_dir().join(format!("reins-fuzz-{}", std::process::id()));
    std::fs::create_dir(&folder).unwrap();
    let tls = Tls::new(TrustFiles::create(&folder).unwrap());
    std::fs::remove_dir_all(folder).unwrap();
    let setup =
        Setup { rules: None, broker: Broker::default(), tls, proxies: ProxySettings::default() };
    Network::new(setup, Arc::new(Unattended), Arc::new(Unattended))
});

/// What each side received.
pub struct Exchange {
    /// From the client.
    pub at_server: Vec<u8>,
    /// From the server.
    pub at_client: Vec<u8>,
}

/// Has a client send `requests` and its server `replies`, at most `chunk` bytes at a time.
pub fn exchange(requests: &[u8], replies: &[u8], chunk: usize) -> Exchange {
    let (mut client, proxy_front) = tokio::io::duplex(chunk);
    let (mut server, proxy_back) = tokio::io::duplex(chunk);
    let to = Destination::Unix("/run/database.sock".into());
    let connection = Connection::new(NETWORK.clone(), Origin::default(), to, Admission::Granted);
    connection.keep_direct(Box::new(proxy_back));
    let proxy = async {
        // Any error is a fine end.
        connection.serve(Box::new(proxy_front)).await.ok();
    };
    let client_side = async {
        let mut received = Vec::new();
        if sniff::by_server(replies) == Some(Protocol::Mysql) {
            received.extend(client.read_u8().await);
        }
        let (mut reader, mut writer) = tokio::io::split(client);
        let send = async { writer.write_all(requests).await.and(writer.shutdown().await) };
        let (_sent, _read) = tokio::join!(send, reader.read_to_end(&mut received));
        received
    };
    let server_side = async {
        let mut received = Vec::new();
        if sniff::by_server(replies) != Some(Protocol::Mysql) {
            received.extend(server.read_u8().await);
        } else if replies.len() < MYSQL_HEADER + usize::from(replies[0]) {
            // Half a greeting comes only from a server that has died.
            server.write_all(replies).await.ok();
            drop(server);
            return received;
        }
        serve(server, replies, received).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let all_sides = async { tokio::join!(proxy, client_side, server_side) };
    let ended = runtime.block_on(async { tokio::time::timeout(TIMEOUT, all_sides).await });
    let ((), at_client, at_server) = ended.expect("the connection hung");
    Exchange { at_server, at_client }
}

/// Stays open until the proxy has closed, as a server does.
async fn serve(server: DuplexStream, replies: &[u8], mut received: Vec<u8>) -> Vec<u8> {
    let (mut reader, mut writer) = tokio::io::split(server);
    let (_sent, _read) = tokio::join!(writer.write_all(replies), reader.read_to_end(&mut received));
    received
}

/// Refuses whatever would be asked about.
struct Unattended;

impl Authorizer for Unattended {
    fn hosts(&self, _: &[String]) -> Option<crate::Hosts> {
        None
    }

    fn mcp_servers(&self, _: &Origin) -> Option<&dyn crate::McpServers> {
        None
    }

    fn allows_name(&self, _: &str) -> bool {
        false
    }

    fn preview(&self, _: Endpoint<'_>) -> Verdict {
        Verdict::Allow
    }

    fn record_lookup(&self, _: &str, _: Lookup) -> Result<(), String> {
        Ok(())
    }

    fn admit(&self, _: &Origin, _: Endpoint<'_>) -> Result<(), String> {
        Ok(())
    }

    fn record_connection(&self, _: &Origin, _: Endpoint<'_>, _: &Ruling) -> Result<(), String> {
        Ok(())
    }

    fn inspect(&self, _: &Origin, _: Endpoint<'_>, message: &Message) -> Result<(), String> {
        message.ruling.as_ref().map_or(Ok(()), |ruling| Err(ruling.text.clone()))
    }

    fn try_inspect(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        message: &Message,
    ) -> Option<Result<(), String>> {
        Some(self.inspect(origin, to, message))
    }

    fn is_tunnelled(&self, _: Endpoint<'_>) -> bool {
        false
    }

    fn database_rule(&self, _: &Origin, _: Endpoint<'_>, _: &str) -> Option<Ruling> {
        None
    }

    fn is_download_only(&self, _: &Origin, _: Endpoint<'_>) -> bool {
        false
    }

    fn has_read_a_token(&self) -> bool {
        false
    }

    fn use_credential(&self, _: &Origin, _: Endpoint<'_>, _: &CredentialUse) -> Result<(), String> {
        Err("nobody is there".into())
    }

    fn saw_ssh_host(&self, _: &Origin, _: &Destination, _: &str) {}

    fn record_failure(&self, _: &Origin, _: Endpoint<'_>, _: &std::io::Error) {}

    fn warn(&self, _: String) {}
}

impl Login for Unattended {
    fn watches(&self, _: &Origin, _: Endpoint<'_>) -> bool {
        false
    }

    fn certificate_refused(&self, _: &Origin, _: Endpoint<'_>) {}

    fn clear(&self, _: &Origin, _: Endpoint<'_>, _: &Presented) -> Result<Clearance, String> {
        Ok(Clearance::default())
    }
}
