//! What the proxy needs from whoever judges and records.

use reins_model::{Grant, Verdict};
use serde_json::Value;

/// Something that a request needs, and that the run does not have by default.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    /// What a rule would allow.
    pub grant: Grant,
    /// What the request does that needs it, as a phrase such as "it sets Privileged".
    pub cause: String,
}

impl Need {
    pub(crate) fn new(grant: Grant, cause: impl Into<String>) -> Self {
        Self { grant, cause: cause.into() }
    }

    pub(crate) fn unknown(what: impl Into<String>) -> Self {
        let what = what.into();
        let cause = format!("reins does not understand {what}");
        Self::new(Grant::Unknown(what), cause)
    }

    /// `kind` is `container`, `volume`, `network` or `image`.
    pub(crate) fn others(kind: &str, name: &str) -> Self {
        Self::new(
            Grant::Others(name.to_owned()),
            format!("this run did not make the {kind} {name}"),
        )
    }
}

/// One request, as it is judged.
#[derive(Clone, Debug, Default)]
pub struct Operation {
    /// One word, such as `start`.
    pub verb: &'static str,
    /// What it is done to, such as "container web".
    pub object: String,
    /// Empty for ordinary use.
    pub needs: Vec<Need>,
    /// Whether it changes nothing, and so has no record unless it is stopped.
    pub only_reads: bool,
    /// The registry that the engine will contact, as `HOST` or `HOST:PORT`.
    pub registry: Option<String>,
    /// What request rules see. Null for a later part of a request that they have seen.
    pub input: Value,
}

/// Judges and records for the process that made one connection.
pub trait Authorizer: Send + Sync {
    /// May wait for a person. An error is the reason for a refusal.
    fn permit(&self, operation: &Operation) -> Result<(), String>;

    /// What the user's rules and answers say, if anything.
    fn rule_for(&self, grant: &Grant) -> Option<Verdict>;

    /// Whether other machines may reach this port.
    fn publishes(&self, port: u16) -> bool;

    /// Asks, once in a run, whether containers may have the network that `subject` has missed.
    fn offer_network(&self, subject: &str);
}
