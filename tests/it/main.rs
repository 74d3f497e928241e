//! Tests that drive the real binary on the real kernel, each in a throw-away home.

// Helpers here are test code, but clippy only sees `#[test]` functions as such.
#![allow(clippy::unwrap_used)]

mod audit;
mod browser;
mod commits;
mod dashboard;
mod differential;
mod disk_guard;
mod guard;
mod judging;
mod launch;
mod ordinary;
mod policy_files;
mod questions;
mod sockets;
mod terminal;
mod throttle;
mod tmux;
mod undo;
mod world;
