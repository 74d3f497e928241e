//! An [`Action`] in, a [`Verdict`] out.
//!
//! Only loading touches files. Judging reads no clock and does no I/O: what it needs from the
//! world comes through [`Evidence`].

mod access;
mod action;
mod command;
mod describe;
mod environment;
mod evidence;
mod filters;
mod judge;
mod layout;
mod load;
mod path_map;
mod pattern;
mod policy;
mod profile;
mod program_settings;
mod protection;
mod rule;
mod secrets;
mod state;
mod table;
mod verdict;

pub use action::{Action, Change, Endpoint, Intrusion, Peer, Transport};
pub use command::is_shell;
pub use describe::join_words;
pub use evidence::{Entry, Evidence, ProcessId};
pub use filters::filter_names;
pub use judge::{Cause, Judgement};
pub use layout::{Zone, resolve_existing};
pub use load::{Answers, Canary, Error, Options, Places, Settings, Size, trust};
pub use pattern::Hosts;
pub use policy::Policy;
pub use profile::{Profile, profile_names};
pub use protection::CONTROL_SOCKET;
pub use rule::{Kind, RuleText};
pub use verdict::{Reason, Verdict};
