//! Each agent's hooks: checkpoints at its prompts, and messages to its model.
//!
//! ```text
//! agent ── `reins hook` ── the run's agent socket ── supervisor
//! ```
//!
//! - [`Dialect::install`] writes a plugin into a temporary folder, and returns the arguments and
//!   variables that make the agent load it. The user's own settings are never touched.
//! - The plugin runs `reins hook` at each prompt and after each tool call. [`run_hook`] is that
//!   program: it turns the agent's JSON into a [`Request`], and the reply into the agent's JSON.
//! - [`socket`] carries requests. Hooks run inside the run, so they can label and fetch, but no
//!   request answers a question.
//!
//! ```
//! use reins_agents::Dialect;
//!
//! let folder = tempfile::tempdir()?;
//! let injection = Dialect::Pi.install(folder.path(), "/usr/bin/reins", &|_| None)?;
//! assert_eq!(injection.arguments[0], "--extension");
//! # Ok::<(), std::io::Error>(())
//! ```

mod hook;
mod install;
pub mod shell;
pub mod socket;

use serde::Deserialize;

pub use hook::{is_hook_command, run_hook};
pub use install::Injection;
pub use socket::Request;

/// Holds the run's id, for the programs inside it.
pub const RUN_VARIABLE: &str = "REINS_RUN";
/// Holds the id of the run for which `reins show` or `reins diff` was started, outside it.
pub const VIEW_VARIABLE: &str = "REINS_VIEW_FOR";

/// A way of giving an agent hooks. A profile names one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// A plugin in `CLAUDE_CODE_PLUGIN_DIRS`.
    Claude,
    /// `-c hooks.EVENT=...`, with each hook's trust hash.
    Codex,
    /// A plugin in `--plugin-dir`.
    Copilot,
    /// A plugin in `OPENCODE_CONFIG_CONTENT`.
    Opencode,
    /// An extension in `--extension`.
    Pi,
    /// A file of settings in `QWEN_CODE_SYSTEM_DEFAULTS_PATH`.
    Qwen,
}
