//! Tells which requests are for an MCP server, and for which.

use std::sync::Arc;

use hyper::http::request::Parts;
use hyper::{Method, header};
use percent_encoding::percent_decode_str;

use crate::authorizer::{McpServers, RemoteServer};
use crate::connection::Connection;
use crate::destination::Destination;
use crate::http::text::normalised;
use crate::mcp_state::{ReplyStream, ServerState};

/// The last names of a URL's path that say nothing about which server it is.
const USUAL_ENDINGS: [&str; 3] = ["/mcp", "/sse", "/messages"];

/// Where a request goes, as far as its head tells.
pub struct Target<'a> {
    connection: &'a Connection,
    pub servers: &'a dyn McpServers,
    /// `HOST:PORT`.
    pub host: String,
    path: String,
    listed: Option<RemoteServer>,
    pub stream: Option<ReplyStream>,
    /// Whether it is known to be an MCP server's, so that all of a body must be seen.
    pub is_certain: bool,
}

impl<'a> Target<'a> {
    /// `None` if the caller's tool calls are not judged.
    pub fn of(connection: &'a Connection, to: &Destination, head: &Parts) -> Option<Self> {
        let network = &connection.network;
        let servers = network.authorizer.mcp_servers(&connection.origin)?;
        let host = to.endpoint().to_string();
        let path = normalised(&percent_decode_str(head.uri.path()).decode_utf8_lossy());
        let is_at_path = |server: &RemoteServer| {
            server.path.as_ref().is_some_and(|own| normalised(own).eq_ignore_ascii_case(&path))
        };
        let mut at_host = servers.at_host(to.endpoint());
        // A model host has many servers that the settings do not name.
        if network.authorizer.is_tunnelled(to.endpoint()) {
            at_host.retain(is_at_path);
        }
        let editor = servers.in_editor(&|name| head.headers.contains_key(name));
        let editor = editor.filter(|_| connection.to.is_loopback());
        let rest = head.uri.path_and_query().map_or("/", |rest| rest.as_str());
        let stream = network.mcp.stream(&format!("{host}{rest}"));
        let is_certain = editor.is_some()
            || stream.is_some()
            || at_host.iter().any(is_at_path)
            || head.headers.keys().any(|name| name.as_str().starts_with("mcp-"))
            || lists(head, header::SEC_WEBSOCKET_PROTOCOL, "mcp");
        let nearest = at_host.into_iter().rev().max_by_key(|server| {
            (is_at_path(server), common_length(server.path.as_deref().unwrap_or_default(), &path))
        });
        Some(Self {
            connection,
            servers,
            host,
            path,
            listed: editor.or(nearest),
            stream,
            is_certain,
        })
    }

    /// Whether the agent's settings have a server at its host.
    pub fn is_at_listed_host(&self) -> bool {
        self.listed.is_some()
    }

    /// Whether the request opens a stream of an MCP server's events.
    pub fn opens_stream(&self, head: &Parts) -> bool {
        let is_servers = self.is_certain
            || self.is_at_listed_host()
            || self.path.ends_with("/sse")
            || self.connection.network.mcp.is_known(&self.address());
        head.method == Method::GET && is_servers && lists(head, header::ACCEPT, "text/event-stream")
    }

    fn address(&self) -> String {
        format!("{}{}", self.host, self.path)
    }

    pub fn state(&self) -> Arc<ServerState> {
        if let Some(stream) = &self.stream {
            return stream.state.clone();
        }
        let server = self.listed.clone().unwrap_or_else(|| self.unlisted_server());
        self.connection.network.mcp.server(self.address(), server)
    }

    /// It goes by its address, since a server could call itself anything.
    fn unlisted_server(&self) -> RemoteServer {
        let host = self.host.strip_suffix(":443").unwrap_or(&self.host);
        let path = USUAL_ENDINGS.iter().find_map(|ending| self.path.strip_suffix(ending));
        let path = path.unwrap_or(&self.path).trim_end_matches('/');
        RemoteServer { name: format!("{host}{path}"), path: None, is_editors: false }
    }
}

/// Whether a body that could be anything is about MCP's tools.
pub fn is_about_tools(body: &[u8]) -> bool {
    // Most bodies are spared the parsing: inside a string, these quotes would be escaped.
    let has = |text: &str| memchr::memmem::find(body, text.as_bytes()).is_some();
    if !has("\"jsonrpc\"") {
        return false;
    }
    let is_such =
        |batch: reins_mcp::Batch| batch.has_method("tools/call") || batch.has_method("tools/list");
    reins_mcp::Batch::parse(body).map_or_else(|_| has("\"tools/call\""), is_such)
}

/// Whether a header's list has this item.
fn lists(head: &Parts, name: header::HeaderName, item: &str) -> bool {
    let values = head.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values
        .flat_map(|value| value.split([',', ';']))
        .any(|found| found.trim().eq_ignore_ascii_case(item))
}

fn common_length(one: &str, other: &str) -> usize {
    one.bytes().zip(other.bytes()).take_while(|(one, other)| one == other).count()
}
