//! What the network needs from whoever judges and records.

use std::path::PathBuf;

use reins_model::{Endpoint, Verdict};

/// The process that made a connection.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// Its process id.
    pub pid: i32,
    /// The file that it runs.
    pub program: PathBuf,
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
#[non_exhaustive]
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
    /// Set for the start of an HTTP request.
    pub request_line: Option<RequestLine>,
    /// The database whose `sql` rule would lift the ruling, or `*` for all of the server's.
    pub database: Option<String>,
}

/// What an HTTP request asks for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RequestLine {
    /// The method, such as `GET`.
    pub method: String,
    /// The path, without the query.
    pub path: String,
    /// Whether a body follows.
    pub has_body: bool,
}

/// A secret of a masked file, on its way to one of its hosts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CredentialUse {
    /// The name of its setting, which may be empty.
    pub name: String,
    /// The file that holds it.
    pub file: PathBuf,
}

/// How a DNS query is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lookup {
    /// By a real resolver.
    Forwarded,
    /// With a placeholder address, so that the name does not leave the machine.
    Placeholder,
}

/// Judges and records for the network. An error is the reason for a refusal.
///
/// Only `admit`, `inspect` and `use_credential` may wait for a person.
pub trait Authorizer: Send + Sync {
    /// Whether some connection to this name would be allowed without a question.
    fn allows_name(&self, name: &str) -> bool;

    /// The verdict that a connection would get. Nothing is asked or recorded.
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
        _origin: &Origin,
        _to: Endpoint<'_>,
        _message: &Message,
    ) -> Option<Result<(), String>> {
        None
    }

    /// What the user's `sql` rules say about a database.
    fn database_rule(
        &self,
        _origin: &Origin,
        _to: Endpoint<'_>,
        _database: &str,
    ) -> Option<Ruling> {
        None
    }

    /// Whether this is the agent's model host or under `tunnel`, and so is not to be decrypted.
    fn is_tunnelled(&self, to: Endpoint<'_>) -> bool;

    /// Whether this host is allowed for downloads only, so that every request to it must be seen.
    fn is_download_only(&self, _to: Endpoint<'_>) -> bool {
        false
    }

    /// Judges putting a real secret in the place of its placeholder. A yes also admits the connection.
    fn use_credential(
        &self,
        _origin: &Origin,
        _to: Endpoint<'_>,
        _credential: &CredentialUse,
    ) -> Result<(), String> {
        Err("nothing here approves credentials".into())
    }

    /// Hears the fingerprint of the key that an ssh server has shown, before the client does.
    fn saw_ssh_host(&self, _origin: &Origin, _to: &crate::Destination, _host_key: &str) {}

    /// Hears that the server was not reached, after the caller was told that it is connected.
    fn record_failure(&self, _origin: &Origin, _to: Endpoint<'_>, _error: &std::io::Error) {}

    /// Tells the user why a connection failed.
    fn trouble(&self, line: String);
}
