//! Relays between an editor and its supervised agent, and the editors' settings.
//!
//! ```text
//! editor ── relay ── `reins exec` ── agent
//!             └───── `reins exec` ── agent, for another folder
//! ```
//!
//! A relay stays outside the run, and holds the editor's standard streams. It marks each prompt,
//! puts the run's questions and refusals into the conversation, and answers `/reins-` commands. It
//! passes all else on unchanged, except what would have the editor act for the agent.
//!
//! - [`relay_acp`] speaks the Agent Client Protocol.
//! - An [`Extension`] has a protocol of its own. In Codex's, as in that one, a process serves
//!   sessions in several folders, so the two share a router. Claude Code's has one session.
//! - [`setup`] writes the settings that make an editor start these.

mod acp;
mod app_server;
mod claude;
mod commands;
mod event;
mod extension;
mod launch;
mod output;
mod questions;
mod router;
mod run;
pub mod setup;
mod text;

pub use acp::relay_acp;
pub use extension::Extension;
pub use launch::Launch;
