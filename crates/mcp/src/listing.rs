//! reins's own requests for a server's tools.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use reins_jsonrpc::Message;
use serde_json::{Value, json};

use crate::catalog::messages_in;

/// How long a server has for all its pages. After that, the call is asked about.
pub const LISTING_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PAGES: usize = 1000;

/// A request for one page of a server's tools.
pub struct Listing {
    /// Its id is random, so as to be none of the client's.
    pub request: Message,
    page: usize,
}

impl Listing {
    /// The first page, for the session of `call`.
    pub fn for_call(call: &Message) -> Self {
        // Where there is no `initialize`, each request names its protocol version and client here.
        let mut meta = call.params()["_meta"].as_object().cloned().unwrap_or_default();
        meta.retain(|key, _| key.starts_with("io.modelcontextprotocol/"));
        Self::new(if meta.is_empty() { json!({}) } else { json!({"_meta": meta}) }, 1)
    }

    fn new(params: Value, page: usize) -> Self {
        let id = format!("reins-{:016x}", RandomState::new().hash_one(page));
        Self { request: Message::request(id, "tools/list", params), page }
    }

    /// The reply to this request, if the server's JSON holds it.
    pub fn reply_in(&self, json: &[u8]) -> Option<Message> {
        messages_in(json).ok()?.into_iter().find(|message| message.id() == self.request.id())
    }

    /// The page after the one in `reply`, if there is one.
    pub fn next_page(&self, reply: &Message) -> Option<Self> {
        let cursor = reply.value()["result"]["nextCursor"].as_str()?;
        let mut params = self.request.params().clone();
        if self.page == MAX_PAGES || params["cursor"] == cursor {
            return None;
        }
        params["cursor"] = cursor.into();
        Some(Self::new(params, self.page + 1))
    }
}
