//! What is known of MCP servers over HTTP, where one session uses many connections.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use reins_mcp::Catalog;
use serde_json::Value;
use tokio::sync::mpsc::Sender;

use crate::authorizer::RemoteServer;

/// Any further server's tools are listed afresh for each call.
const MAX_SERVERS: usize = 1000;

#[derive(Default)]
pub struct McpState {
    /// By host, port and path.
    servers: Mutex<HashMap<String, Arc<ServerState>>>,
    /// By host, port and the path and query to which the client posts.
    streams: Mutex<HashMap<String, ReplyStream>>,
}

pub struct ServerState {
    pub server: RemoteServer,
    pub catalog: Catalog,
    held: Mutex<Vec<Weak<HeldCall>>>,
}

/// In the transport of 2024, all replies come as events of one long response.
#[derive(Clone)]
pub struct ReplyStream {
    pub state: Arc<ServerState>,
    /// Takes JSON, to be added as an event.
    pub replies: Sender<Vec<u8>>,
}

/// A call that has yet to be sent, and that a later request may cancel.
pub struct HeldCall {
    session: Vec<u8>,
    ids: Vec<Value>,
    is_cancelled: AtomicBool,
}

impl McpState {
    pub fn is_known(&self, address: &str) -> bool {
        self.servers.lock().contains_key(address)
    }

    pub fn server(&self, address: String, server: RemoteServer) -> Arc<ServerState> {
        let mut servers = self.servers.lock();
        let new =
            Arc::new(ServerState { server, catalog: Catalog::default(), held: Mutex::default() });
        if servers.len() == MAX_SERVERS && !servers.contains_key(&address) {
            return new;
        }
        servers.entry(address).or_insert(new).clone()
    }

    pub fn stream(&self, address: &str) -> Option<ReplyStream> {
        self.streams.lock().get(address).cloned()
    }

    pub fn add_stream(&self, address: String, stream: ReplyStream) {
        let mut streams = self.streams.lock();
        streams.retain(|_, other| !other.replies.is_closed());
        if streams.len() < MAX_SERVERS {
            streams.insert(address, stream);
        }
    }
}

impl ServerState {
    pub fn hold(&self, session: &[u8], ids: Vec<Value>) -> Arc<HeldCall> {
        let call = Arc::new(HeldCall { session: session.into(), ids, is_cancelled: false.into() });
        let mut held = self.held.lock();
        held.retain(|other| other.strong_count() > 0);
        held.push(Arc::downgrade(&call));
        call
    }

    pub fn cancel(&self, session: &[u8], id: &Value) {
        for call in self.held.lock().iter().filter_map(Weak::upgrade) {
            if call.session == session && call.ids.contains(id) {
                call.is_cancelled.store(true, Ordering::SeqCst);
            }
        }
    }
}

impl HeldCall {
    pub fn is_wanted(&self) -> bool {
        !self.is_cancelled.load(Ordering::SeqCst)
    }
}
