//! A run's way to the network: a DNS resolver that leaks nothing, and a proxy that judges what passes.
//!
//! - [`Setup`] loads the request rules and credentials, and prepares the run's environment.
//! - [`Network`] is the resolver and the proxy. For each `connect` it gives a [`Route`]. For a
//!   proxied one it gives a [`Ticket`], with the address to which the caller's socket must connect.
//! - The proxy tells a connection's protocol by its first bytes. It reads HTTP, PostgreSQL, MySQL and
//!   Redis, and puts each request or statement to an [`Authorizer`], which judges and records it.
//! - At the agent's own hosts, a [`Login`] says which placeholders become real.
//! - Tool calls over HTTP go to the gates that [`McpServers`] gives.
//! - [`RuleCheck`] tries a request or a statement against the rules, with no connection.
//!
//! No thread starts until the first socket needs one.
//!
//! ```
//! use reins_net::{Destination, RuleCheck};
//! use reins_model::Verdict;
//!
//! let check = RuleCheck::load(&[])?;
//! let server = Destination::Unix("/run/postgresql/.s.PGSQL.5432".into());
//! let message = check.statement("postgres".parse()?, &server, None, "app", "TRUNCATE users", &|_| None)?;
//! assert_eq!(message.ruling.map(|ruling| ruling.verdict), Some(Verdict::Ask));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod authorizer;
mod buffers;
mod check;
mod connection;
mod credentials;
mod database;
mod destination;
mod dial;
mod dns;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod http;
mod login;
mod mcp_state;
mod network;
mod proxy;
mod proxy_settings;
mod rego;
mod route;
mod setup;
mod sniff;
mod stream;
#[cfg(test)]
mod testing;
mod tls;
mod tool_rules;
mod wire;

pub use authorizer::{
    Admission, Authorizer, CredentialUse, Hosts, Lookup, McpServers, Message, Origin, RemoteServer,
    Ruling,
};
pub use check::RuleCheck;
pub use credentials::Configured;
pub use database::DatabaseProtocol;
pub use destination::Destination;
pub use dns::is_placeholder;
pub use login::{Clearance, Login, Presented, TokenFilter};
pub use network::Network;
pub use route::{Route, Ticket, UnixTicket};
pub use setup::{Settings, Setup, WriteCertificates};
pub use tool_rules::ToolRules;
