//! The one path from a request to a decision.
//!
//! ```text
//! judge ─ ask a person, if need be ─┬─ refuse: record, observe, tell the caller
//!                                   └─ Approval ─ begin: record ─ (the effect) ─ observe
//! ```
//!
//! Files, commands, the network, settings, the disk guard and secrets each describe what they want
//! as a [`Request`], on behalf of a [`Caller`]. Only that caller's thread waits for an answer.

mod action;
mod alerts;
mod answers;
mod approval;
mod asker;
mod context;
mod credential;
mod decider;
mod desktop;
mod judge;
mod logins;
mod masked_copy;
mod message;
mod refused;
mod request;
#[cfg(test)]
mod tests;
mod tool_call;
mod worker;

pub use self::action::ActionRequest;
pub use self::approval::Approval;
pub use self::asker::{Asker, AskerSetup};
pub use self::context::RunContext;
pub use self::credential::CredentialRequest;
pub use self::decider::Decider;
pub use self::judge::Judge;
pub use self::logins::is_git_transport;
pub use self::masked_copy::{MaskedCopy, allow_as_copy, new_mask};
pub use self::message::{add_reason, reason_for};
pub use self::refused::Refused;
pub use self::request::{Actor, Concern, Conclusion, GuardRequest, Request, origin_of, record_of};
pub use self::tool_call::ToolRequest;
