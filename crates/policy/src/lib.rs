//! The policy of reins: an [`Action`] in, a [`Verdict`] out.
//!
//! - [`Places`] finds the user's folders, and [`Options::load`] reads each layer of policy in them
//!   into a [`Policy`].
//! - [`Policy::judge`] splits an action into accesses, such as the two ends of a rename. For each it
//!   applies self-protection, the user's rules, remembered answers and the scored filters. The
//!   strictest result is the [`Judgement`].
//! - [`Policy::observe`] reports what came of the action, so that later verdicts can depend on what
//!   the run has read, made and reached.
//! - Filters learn about the caller and its files through [`Evidence`], and ordinary actions ask it
//!   nothing. Paths, commands and hosts with a meaning of their own are tables in `data/`.
//!
//! Judging reads no clock. It does I/O of its own only to load two things on first use, which would
//! slow every start: the user's package registries, and the commits from before the run.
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
mod agent_work;
mod command;
mod content;
mod credential_use;
mod databases;
mod environment;
mod filters;
mod git;
mod judge;
mod layout;
mod learn;
mod load;
mod masks;
mod names;
mod own_servers;
mod path_map;
mod pattern;
mod policy;
mod profile;
mod program_settings;
mod protection;
mod reach;
mod registries;
mod rule;
mod secret_files;
mod secrets;
mod state;
mod suggest;
mod tool_state;
mod typed_action;

pub use command::is_shell;
pub use content::MAX_CHECKED_BYTES;
pub use filters::filter_names;
pub use judge::Judgement;
pub use layout::{Zone, resolve_existing};
pub use learn::{Proposal, Proposals, allow_flag};
pub use load::{
    Answers, Canary, CredentialSource, Error, Options, Places, PolicyFile, Settings, Size, trust,
};
pub use masks::{Masking, known_secret_spans};
pub use pattern::Hosts;
pub use policy::Policy;
pub use profile::Profile;
pub use protection::CONTROL_SOCKET;
pub use rule::rule_as_yaml;
pub use tool_state::Fallback;
pub use typed_action::TypedAction;
