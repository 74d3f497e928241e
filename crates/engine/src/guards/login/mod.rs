//! The agent's own keys and logins, and the tokens of its MCP servers. The run has placeholders.
//!
//! [`Keys`] is set up before the run starts. [`AgentLogin`] then masks the agent's files, makes its
//! placeholders real at its hosts, and stores the tokens that those hosts issue.

mod entries;
mod files;
mod from_editor;
mod inline;
mod keeper;
mod keys;
mod requests;
mod servers;
mod store;

pub use self::keeper::AgentLogin;
pub use self::keys::Keys;
pub use self::requests::LoginRequests;
