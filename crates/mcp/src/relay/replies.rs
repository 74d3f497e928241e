//! From the server to the client.

use std::fs::File;

use reins_jsonrpc::{Invalid, Kind, Message, Reader, code};
use reins_sys::LogError;

use super::open_requests::Stage;
use super::session::Session;
use super::streams::write_line;
use crate::catalog::messages_in;

/// Where a server's lines go that are not protocol, such as a greeting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StrayOutput {
    /// Where they would without a relay.
    ToClient,
    /// To this process's standard error.
    ToStandardError,
}

pub struct Replies<'a> {
    pub session: &'a Session,
    pub stray_output: StrayOutput,
}

impl Replies<'_> {
    /// Passes on what the server writes. At its end, each open request gets an error.
    pub fn read(&self, from_server: File) {
        let mut reader = Reader::new(from_server);
        while let Some(line) = reader.next_line() {
            match line {
                Ok(line) => self.pass_on(&line),
                Err(invalid) => self.fail_requests_for(&invalid),
            }
        }
        let ids = self.session.open.lock().end();
        self.session.fail(&ids, "reins: the MCP server ended without a reply");
    }

    fn pass_on(&self, line: &[u8]) {
        match messages_in(line) {
            Ok(messages) if messages.iter().any(is_protocol) => {
                let mut is_for_client = false;
                for message in messages {
                    is_for_client |= self.observe(message);
                }
                if is_for_client {
                    self.session.tell_client(line);
                }
            }
            Err(invalid)
                if invalid.outline.get("jsonrpc").is_some() || self.is_awaited(&invalid) =>
            {
                self.fail_requests_for(&invalid);
            }
            _ if self.stray_output == StrayOutput::ToClient => self.session.tell_client(line),
            _ => {
                write_line(rustix::stdio::stderr(), line).log_error("pass on a server's output");
            }
        }
    }

    /// Returns whether the message is the client's, and no reply to reins's own request.
    fn observe(&self, message: Message) -> bool {
        self.session.catalog.learn(&message);
        if message.kind() != Kind::Response {
            return true;
        }
        let stage = self.session.open.lock().answer(message.id());
        let Some(Stage::Own(reply_to)) = stage else { return true };
        reply_to.send(message).log_error("take a list of tools that came late");
        false
    }

    fn is_awaited(&self, invalid: &Invalid) -> bool {
        self.session.open.lock().sent().contains(&invalid.outline["id"])
    }

    /// A line that cannot be passed on must leave no request waiting. With no id, it may be any's reply.
    fn fail_requests_for(&self, invalid: &Invalid) {
        let ids = match invalid.kind() {
            Kind::Response => vec![invalid.outline["id"].clone()],
            Kind::Other => self.session.open.lock().sent(),
            Kind::Request | Kind::Notification => Vec::new(),
        };
        let text = format!("reins: cannot pass on the MCP server's reply, because {invalid}");
        for id in ids {
            let error = Message::error(&id, code::INTERNAL_ERROR, &text);
            if self.observe(error.clone()) {
                self.session.tell_client(&error.bytes());
            }
        }
    }
}

/// A server may also log in JSON.
fn is_protocol(message: &Message) -> bool {
    let has = |member| message.value().get(member).is_some();
    has("jsonrpc") || has("id") && (has("result") || has("error"))
}
