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
mod internet;
mod judging;
mod launch;
mod network;
mod ordinary;
mod policy_files;
mod postgres;
mod questions;
mod requests;
mod sockets;
mod terminal;
mod throttle;
mod tmux;
mod undo;
mod world;
