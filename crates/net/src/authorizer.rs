//! What the network needs from whoever judges and records.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use reins_mcp::Gate;
use reins_model::{Endpoint, Principal, RequestLine, Verdict};

use crate::destination::Destination;

/// The process that made a connection.
#[derive(Clone, Debug)]
pub struct Origin {
    /// Its process id.
    pub pid: i32,
    /// The file that it runs.
    pub program: PathBuf,
    /// Its role.
    pub principal: Arc<Principal>,
}

impl Default for Origin {
    fn default() -> Self {
        Self { pid: 0, program: PathBuf::new(), principal: Principal::command() }
    }
}

/// What a request rule, or a default for databases, says about a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    /// The verdict.
    pub verdict: Verdict,
    /// The rule's file and line, or the default's name.
    pub source: String,
    /// Why, as a phrase for a person.
    pub text: String,
}

/// An HTTP request, a later part of its body, or a database statement.
#[derive(Clone, Debug, Default)]
pub struct Message {
    /// `METHOD URL`, or the statement and its server.
    pub target: String,
    /// The URL and body, in which no secret belongs.
    pub content: String,
    /// The headers or statement, in which the caller's own token may appear.
    pub headers: String,
    /// What the rules say, if anything.
    pub ruling: Option<Ruling>,
    /// Whether it continues a request that already has a record.
    pub is_continuation: bool,
    /// Whether it is a statement or command to a database.
    pub is_statement: bool,
    /// Whether that may change what the database holds.
    pub writes: bool,
    /// Whether it is for an MCP server, whose tool calls are judged by themselves.
    pub is_for_mcp: bool,
    /// Set for the start of an HTTP request.
    pub request_line: Option<RequestLine>,
    /// The database whose `sql` rule would lift the ruling, or `*` for all of the server's.
    pub database: Option<String>,
}

/// A secret of a masked file, on its way to one of its hosts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CredentialUse {
    /// The name of its setting, which may be empty.
    pub name: String,
    /// The file that holds it.
    pub file: PathBuf,
}

/// How a DNS query is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// By a real resolver.
    Forwarded,
    /// With a placeholder address, so that the name does not leave the machine.
    Placeholder,
}

/// Tells whether a destination is one of a list.
pub type Hosts = Arc<dyn Fn(Endpoint<'_>) -> bool + Send + Sync>;

/// Judges and records for the network. An error is the reason for a refusal.
///
/// Only `admit`, `inspect` and `use_credential` may wait for a person.
pub trait Authorizer: Send + Sync {
    /// Reads patterns in the syntax of `connect` rules. `None` if one is malformed.
    fn hosts(&self, patterns: &[String]) -> Option<Hosts>;

    /// Whether some connection to this name would be allowed without a question.
    fn allows_name(&self, name: &str) -> bool;

    /// The verdict that a connection would get, from the agent if it is to a model host.
    /// Nothing is asked or recorded.
    fn preview(&self, to: Endpoint<'_>) -> Verdict;

    /// Records the first look-up of a name. If this fails, no query is sent.
    fn record_lookup(&self, name: &str, lookup: Lookup) -> Result<(), String>;

    /// Judges and records a connection.
    fn admit(&self, origin: &Origin, to: Endpoint<'_>) -> Result<(), String>;

    /// Records a connection that a request rule has let through.
    fn record_connection(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        ruling: &Ruling,
    ) -> Result<(), String>;

    /// Judges and records something that is sent over a connection.
    fn inspect(&self, origin: &Origin, to: Endpoint<'_>, message: &Message) -> Result<(), String>;

    /// Like `inspect`, but gives `None` if it would have to ask. This saves two thread switches.
    fn try_inspect(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        message: &Message,
    ) -> Option<Result<(), String>>;

    /// What the user's `sql` rules say about a database.
    fn database_rule(&self, origin: &Origin, to: Endpoint<'_>, database: &str) -> Option<Ruling>;

    /// Whether this is the agent's model host or under `tunnel`, and so is not to be decrypted.
    fn is_tunnelled(&self, to: Endpoint<'_>) -> bool;

    /// Whether this host is allowed for downloads only, so that every request to it must be seen.
    fn is_download_only(&self, origin: &Origin, to: Endpoint<'_>) -> bool;

    /// Whether the run has read a real token, so that every request must be searched for it.
    fn has_read_a_token(&self) -> bool;

    /// Judges putting a real secret in the place of its placeholder. A yes also admits the connection.
    fn use_credential(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        credential: &CredentialUse,
    ) -> Result<(), String>;

    /// Called with the fingerprint of an ssh server's key, before the client gets the key.
    fn saw_ssh_host(&self, origin: &Origin, to: &Destination, host_key: &str);

    /// Records that the server was not reached, though the caller's `connect` has succeeded.
    fn record_failure(&self, origin: &Origin, to: Endpoint<'_>, error: &std::io::Error);

    /// `None` if this process's tool calls are not judged.
    fn mcp_servers(&self, origin: &Origin) -> Option<&dyn McpServers>;

    /// Tells the user why a connection failed.
    fn warn(&self, line: String);
}

/// An MCP server that is reached over HTTP.
#[derive(Clone, Debug)]
pub struct RemoteServer {
    /// What rules call it.
    pub name: String,
    /// The path of its URL, if that is known.
    pub path: Option<String>,
    /// Whether the user's editor runs it.
    pub is_editors: bool,
}

/// Names MCP servers, and judges the calls to them.
pub trait McpServers: Send + Sync {
    /// The servers that the agent's settings have at this host.
    fn at_host(&self, to: Endpoint<'_>) -> Vec<RemoteServer>;

    /// The server in the user's editor, if a request with these headers is for it.
    fn in_editor(&self, has_header: &dyn Fn(&str) -> bool) -> Option<RemoteServer>;

    /// Whether a plain connection to this place could be the agent's to the user's editor.
    fn may_be_editor(&self, origin: &Origin, to: Endpoint<'_>) -> bool;

    /// What decides this process's calls to a server.
    fn gate(&self, origin: &Origin, server: &RemoteServer) -> Arc<dyn Gate>;
}

/// Whether a connection has been judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It is allowed and recorded.
    Granted,
    /// The proxy is to judge it once it has seen a request: see [`Network::judges_requests_to`].
    Deferred,
}

pub fn refusal(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}
