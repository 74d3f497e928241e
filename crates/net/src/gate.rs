//! What the network needs from whoever judges and records.

use std::path::PathBuf;

use reins_policy::{Endpoint, Verdict};

/// The process that made a connection.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// Its number.
    pub pid: i32,
    /// The file that it runs.
    pub program: PathBuf,
}

/// What a request rule, or a default for SQL, says about a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    /// Its verdict.
    pub verdict: Verdict,
    /// The rule's file and line, or the default's name.
    pub source: String,
    /// Why, as a phrase for a person.
    pub text: String,
}

/// One request or statement, or a later part of its body.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// `METHOD URL`, or the statement and its server.
    pub target: String,
    /// Its URL and body, in which no secret belongs.
    pub content: String,
    /// Its headers, in which the caller's own token does.
    pub headers: String,
    /// What the rules say, if anything.
    pub ruling: Option<Ruling>,
    /// Whether it continues a request that has its record already.
    pub is_continuation: bool,
}

/// Judges for the network. Its methods may wait for a person. An error is the reason for a refusal.
pub trait Gate: Send + Sync {
    /// Whether some connection to this name would be allowed without a question.
    fn allows_name(&self, name: &str) -> bool;

    /// Hears of the first look-up of a name, and whether a real resolver was asked.
    fn looked_up(&self, name: &str, is_forwarded: bool);

    /// Judges a connection.
    fn admit(&self, origin: &Origin, to: Endpoint<'_>) -> Result<(), String>;

    /// Judges something that is sent over one.
    fn inspect(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        inspection: &Inspection,
    ) -> Result<(), String>;

    /// Whether this is the agent's model host or under `tunnel`, and so not to be decrypted.
    fn is_tunnelled(&self, to: Endpoint<'_>) -> bool;

    /// Tells the user why a connection could not be carried.
    fn trouble(&self, line: String);
}
