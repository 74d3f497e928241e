//! The policy of reins: an [`Action`](reins_model::Action) in, a [`Verdict`](reins_model::Verdict) out.
//!
//! - [`Places`] finds the user's folders, and [`Options::load`] reads each layer of policy in them
//!   into a [`Policy`].
//! - [`Policy::judge`] splits an action into accesses, such as the two ends of a rename. For each it
//!   applies self-protection, the user's rules, remembered answers and the scored filters. The
//!   strictest result is the [`Judgement`].
//! - [`Policy::observe`] reports what came of the action, so that later verdicts can depend on what
//!   the run has read, made and reached.
//! - Filters learn about the caller and its files through [`Evidence`](reins_model::Evidence), and ordinary actions ask it
//!   nothing. Paths, commands and hosts with a meaning of their own are tables in `data/`.
//!
//! A policy has three parts: a [`Config`] that never changes, the [`Rules`], and the run's state.
//! Judging reads no clock and does no I/O. What it needs to know about the machine comes from
//! [`Probes`].
//!
//! ```
//! use reins_model::{Action, Unknown, Verdict};
//! use reins_policy::{Options, Places};
//!
//! let home = tempfile::tempdir()?;
//! let variables = [("HOME".into(), home.path().into())].into();
//! let places = Places::new(home.path().to_owned(), variables)?;
//! let policy = Options::default().load(&places)?;
//!
//! let key = places.home.join(".ssh/id_ed25519");
//! let judgement = policy.judge(&Action::Read { path: &key }, &Unknown);
//! assert_eq!(judgement.verdict, Verdict::Deny);
//! assert_eq!(judgement.why(), "it is an SSH private key");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access;
mod command;
mod config;
mod error;
mod judge;
mod learn;
mod load;
mod paths;
mod pattern;
mod policy;
mod profile;
mod program_settings;
mod rules;
mod state;
mod typed_action;
mod yaml;

pub use command::is_shell;
pub use config::Config;
pub use config::layout::Zone;
pub use config::mcp_servers::McpServer;
pub use config::places::Places;
pub use config::server_list::ServerList;
pub use config::settings::{CredentialSource, Settings};
pub use config::size::Size;
pub use error::Error;
pub use judge::content::MAX_CHECKED_BYTES;
pub use judge::filters::filter_names;
pub use judge::judgement::Judgement;
pub use judge::masks::Masking;
pub use judge::registries::{REGISTRIES, is_download};
pub use judge::roles::Starter;
pub use judge::tool_state::Fallback;
pub use learn::{Proposal, Proposals, allow_flag};
pub use load::{Answers, Canary, Options, PolicyFile, rewrite, trust};
pub use paths::{regular_target, resolve_existing};
pub use pattern::Hosts;
pub use policy::{Policy, Probes};
pub use profile::Profile;
pub use rules::{Rules, rule_as_yaml};
pub use typed_action::TypedAction;
pub use yaml::read_text;
