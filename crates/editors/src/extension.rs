//! Tells from an agent's arguments that an editor's extension is at its standard streams.

use std::ffi::OsString;
use std::io;

use reins_agents::Dialect;
use reins_policy::Profile;

use crate::app_server::relay_app_server;
use crate::claude::relay_claude;
use crate::launch::{Launch, value_of};

/// The options that Codex takes before its subcommand, each with a value.
const CODEX_OPTIONS: [&str; 4] = ["-c", "--config", "--enable", "--disable"];
/// With one of these, `codex app-server` does something other than serve.
const NOT_SERVING: [&str; 7] =
    ["daemon", "proxy", "generate-ts", "generate-json-schema", "help", "-h", "--help"];

/// An extension with a protocol of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension {
    /// Claude Code's, with `stream-json`.
    Claude,
    /// Codex's, with `app-server`.
    Codex,
}

impl Extension {
    /// The one whose protocol the agent speaks with these arguments.
    pub fn speaking_to(profile: &Profile, arguments: &[OsString]) -> Option<Self> {
        let is_stream = |flag| value_of(arguments, flag) == Some("stream-json");
        let serves_streams = !arguments.iter().any(|word| NOT_SERVING.iter().any(|it| word == it))
            && value_of(arguments, "--listen").is_none_or(|url| url == "stdio://");
        match profile.hooks? {
            Dialect::Claude if is_stream("--input-format") && is_stream("--output-format") => {
                Some(Self::Claude)
            }
            Dialect::Codex if Self::has_codex_arguments(arguments) && serves_streams => {
                Some(Self::Codex)
            }
            _ => None,
        }
    }

    /// Whether these are arguments of Codex for its subcommand `app-server`.
    pub fn has_codex_arguments(arguments: &[OsString]) -> bool {
        let is_option = |pair: &&[OsString]| CODEX_OPTIONS.iter().any(|option| pair[0] == *option);
        let first = arguments.chunks(2).find(|pair| !is_option(pair));
        first.is_some_and(|words| words[0] == "app-server")
    }

    /// Speaks its protocol on the standard streams. Returns the status to exit with.
    pub fn relay(self, launch: Launch) -> io::Result<u8> {
        match self {
            Self::Claude => relay_claude(launch),
            Self::Codex => relay_app_server(launch),
        }
    }
}
