//! Runs a command at the far end of a stream, with its terminal, pipes, signals and exit status.
//!
//! ```text
//! the user's streams ── Client ── socket ── serve ── command
//! ```
//!
//! It carries the command of `--vm` into the guest, and `reins shell` into a live run. [`serve`]
//! runs inside the run and makes a terminal of its own there, so the user's terminal is never
//! handed over. The [`Client`] does not trust it. [`frame`] is the wire format.
//!
//! ```no_run
//! use reins_session::{Client, Signals};
//!
//! let signals = Signals::block()?;
//! let client = Client::new(std::os::unix::net::UnixStream::connect("socket")?)?;
//! let status = client.run(vec!["make".into()], signals)?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod client;
pub mod frame;
mod messages;
mod server;

pub use client::{Client, Signals};
pub use server::{SERVER_FLAG, serve};
