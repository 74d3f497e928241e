//! Tells whether a TLS connection leads to Redis.
//!
//! Redis starts with the handshake and offers no ALPN, so nothing in the bytes gives it away.
//! Decrypting all such connections to find out would break every other client that checks a CA of
//! its own. So this goes by names, and asks only a server on this machine.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::resp;
use crate::connection::Connection;
use crate::database::socket::{is_redis_server, is_running};
use crate::dial::Via;
use crate::proxy::statements::server_key;

const PORTS: [u16; 2] = [6379, 6380];
/// In the name of the client or of the host.
const NAME_HINTS: [&str; 3] = ["redis", "valkey", "keydb"];
const PING_TIMEOUT: Duration = Duration::from_secs(2);

impl Connection {
    pub async fn leads_to_redis(self: &Arc<Self>) -> bool {
        if self.to.port() == 443 {
            return false;
        }
        if !self.network.passwords_for(&self.to).is_empty() {
            return true;
        }
        let program = self.origin.program.file_name().unwrap_or_default().to_string_lossy();
        let host = self.to.host();
        let is_hinted = NAME_HINTS.iter().any(|hint| program.contains(hint) || host.contains(hint));
        if is_hinted || PORTS.contains(&self.to.port()) {
            return true;
        }
        // This is set only once the connection has been allowed.
        if !self.is_on_this_machine.load(Relaxed) {
            return false;
        }
        let known = &self.network.databases.speaks_redis;
        if let Some(speaks_redis) = known.lock().get(&server_key(self)) {
            return *speaks_redis;
        }
        let is_possible =
            self.blocking(|_| is_running(is_redis_server, None)).await.unwrap_or(false);
        let speaks_redis = is_possible
            && matches!(
                tokio::time::timeout(PING_TIMEOUT, self.answers_ping()).await,
                Ok(Ok(true))
            );
        known.lock().insert(server_key(self), speaks_redis);
        speaks_redis
    }

    async fn answers_ping(self: &Arc<Self>) -> io::Result<bool> {
        let server = self.dial(&Via::Direct).await?;
        let mut server = self.connect_tls_unchecked(server, &[]).await?.stream;
        server.write_all(&resp::encode(&["PING"])).await?;
        server.flush().await?;
        let mut start = [0; 5];
        server.read_exact(&mut start).await?;
        // `-NOAUTH`, `-NOPERM` and `-LOADING` are Redis's too.
        Ok(matches!(&start, b"+PONG" | b"-NOAU" | b"-NOPE" | b"-LOAD"))
    }
}
