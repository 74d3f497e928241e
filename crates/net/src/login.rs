//! What the proxy needs from whoever keeps the agent's own keys and logins.

use reins_model::Endpoint;

use crate::authorizer::{Origin, Ruling};

/// Keeps the agent's credentials, and decides where their placeholders become real.
pub trait Login: Send + Sync {
    /// Whether this process's requests to this host must be put to [`Login::clear`].
    fn watches(&self, origin: &Origin, to: Endpoint<'_>) -> bool;

    /// Called when a client at such a host has refused the run's CA.
    fn certificate_refused(&self, origin: &Origin, to: Endpoint<'_>);

    /// Judges a request's credentials, and may wait for a person. An error is the reason for a refusal.
    fn clear(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        request: &Presented,
    ) -> Result<Clearance, String>;
}

/// What a request shows of credentials. A model's input is never part of it.
#[derive(Default)]
pub struct Presented {
    /// The method.
    pub method: String,
    /// The path, without the query.
    pub path: String,
    /// What it logs in with: API keys, a bearer token or a refresh token.
    pub credentials: Vec<String>,
    /// The value of each header and of each parameter of the query.
    pub values: Vec<String>,
    /// The tokens in the body of a request to a token endpoint.
    pub body_tokens: Vec<String>,
    /// The OAuth client that such a request names, or nothing.
    pub client_id: String,
}

/// Takes the body of a successful response, and returns the one that the client is to get.
pub type TokenFilter = Box<dyn FnOnce(&[u8]) -> Vec<u8> + Send>;

/// What to do with a request that may go.
#[derive(Default)]
pub struct Clearance {
    /// Each placeholder that is to become real, with its real value.
    pub swaps: Vec<(String, String)>,
    /// Whether a question about a credential has covered the connection too.
    pub is_admitted: bool,
    /// Set if this one request may go, with no rule for its host.
    pub ruling: Option<Ruling>,
    /// Set if the response may hold tokens. It is then awaited even if the client has gone.
    pub filter: Option<TokenFilter>,
}
