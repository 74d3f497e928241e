//! Tests that need user namespaces, or more tools than those of `tests/it`. Each begins with
//! `require` for what it uses. They are built with `--features full-tests`.

// Helpers here are test code, but clippy only sees `#[test]` functions as such.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;
use support::{tools, world};

mod agent_keys;
mod agent_logins;
mod agent_table;
mod browser;
mod claude;
mod containers;
mod credentials;
mod dashboard;
mod database_logins;
mod detach;
mod disk_guard;
mod effects;
mod guide;
mod image;
mod init;
mod install_scripts;
mod internet;
mod isolate;
mod keyring;
mod listening;
mod mcp_servers;
mod mysql;
mod network;
mod ordinary;
mod packaging;
mod postgres;
mod private_ports;
mod programs;
mod prompts;
mod protocols;
mod qwen;
mod redis;
mod requests;
mod stage;
mod terminal;
mod tmux;
mod vm;
