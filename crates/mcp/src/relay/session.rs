//! What the threads of a relay share.

use parking_lot::Mutex;
use reins_jsonrpc::{Message, code};
use reins_sys::LogError;
use serde_json::Value;

use super::open_requests::OpenRequests;
use super::streams::LineWriter;
use crate::Catalog;

/// The client sees the end of its input when this is dropped.
pub struct Session {
    pub to_client: LineWriter,
    pub catalog: Catalog,
    pub open: Mutex<OpenRequests>,
}

impl Session {
    pub fn tell_client(&self, line: &[u8]) {
        self.to_client.write_line(line).log_error("write to an MCP client");
    }

    pub fn fail(&self, ids: &[Value], text: &str) {
        for id in ids {
            self.tell_client(&Message::error(id, code::INTERNAL_ERROR, text).bytes());
        }
    }
}
