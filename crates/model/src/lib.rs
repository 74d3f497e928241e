//! The types that the parts of reins share. Nothing here does any I/O.
//!
//! The supervisor and the proxy describe what a run tries as an [`Action`], and offer [`Evidence`]
//! about its caller. The policy gives a [`Verdict`] with its [`Reason`]s, and each [`Cause`] names
//! the [`Rule`]s that would settle the matter. A [`Question`] goes to a person, who gives a
//! [`Response`], and what came of it all is a [`Record`].

mod action;
pub mod canonical;
mod evidence;
mod grant;
mod host_port;
mod prompt_source;
mod question;
mod record;
mod record_kind;
mod request_line;
mod response;
mod retention;
mod role;
mod rule;
pub mod table;
pub mod text;
mod tool_call;
mod verdict;
mod words;

pub use action::{Action, Change, Endpoint, Intrusion, Peer, Transport};
pub use evidence::{Entry, Evidence, ProcessId, Unknown};
pub use grant::Grant;
pub use host_port::{FIRST_PLACEHOLDER, HostPort};
pub use prompt_source::PromptSource;
pub use question::Question;
pub use record::{Answer, Record};
pub use record_kind::RecordKind;
pub use request_line::RequestLine;
pub use response::{Response, Scope};
pub use retention::Retention;
pub use role::{Principal, Role};
pub use rule::{Cause, Kind, Qualifier, Rule};
pub use tool_call::{ToolCall, ToolHint};
pub use verdict::{HOUSEKEEPING, Reason, Verdict};
pub use words::{escape_word, join_words, wildcard};

/// The name of every run's control socket, whichever state folder it is in.
pub const CONTROL_SOCKET: &str = "reins-control.sock";
