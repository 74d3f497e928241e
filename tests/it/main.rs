//! Tests that drive the real binary on the real kernel, each in a throw-away home.

// Helpers here are test code, but clippy only sees `#[test]` functions as such.
#![allow(clippy::unwrap_used)]

mod audit;
mod browser;
mod caps;
mod commits;
mod dashboard;
mod detach;
mod differential;
mod disk_guard;
mod guard;
mod internet;
mod isolate;
mod judging;
mod launch;
mod network;
mod ordinary;
mod platforms;
mod policy_files;
mod postgres;
mod questions;
mod requests;
mod sockets;
mod stage;
mod stress;
mod terminal;
mod throttle;
mod tmux;
mod undo;
mod world;
