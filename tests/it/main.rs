//! Tests that drive the real binary on the real kernel, each in a throw-away home. They need only
//! a C compiler, git and Python. Tests that need more belong in `tests/full`.

// Helpers here are test code, but clippy only sees `#[test]` functions as such.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;
use support::world;

mod agents;
mod answers;
mod audit;
mod by_content;
mod caps;
mod commits;
mod content;
mod dashboard;
mod detach;
mod differential;
mod editors;
mod folders;
mod guard;
mod guards;
mod judging;
mod launch;
mod library;
mod live;
mod markdown;
mod masks;
mod mcp;
mod ordinary;
mod otlp;
mod platforms;
mod policy_files;
mod processes;
mod prompts;
mod questions;
mod quiet;
mod request_rules;
mod roles;
mod shell;
mod sockets;
mod stress;
mod throttle;
mod undo;
mod views;
mod vm;
