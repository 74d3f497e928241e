//! The guest of `reins exec --vm`: its command line, init and disk. It gives no verdicts.
//!
//! ```text
//! supervisor ── runner ─┬─ virtiofsd (system)      guest:  init ── session ── command
//!                       ├─ virtiofsd (live)
//!                       └─ QEMU
//! ```
//!
//! The runner and its children are an ordinary supervised run. So the guest's files and
//! connections are judged on the host, as calls of virtiofsd and QEMU.
//!
//! | Module | Runs | Job |
//! |---|---|---|
//! | `host` | Before the run | Finds the [`Parts`], builds the initramfs, takes the disk, and gives a [`Launch`] |
//! | `runner` | As the run's command | Starts the guest, and stands in for its command and its servers |
//! | `guest` | In the guest | Init, and `sudo` |
//! | `mux`, `messages` | Both | The streams between runner and init |
//! | [`commands`] | Both | The guest's reports of commands, which go straight to the supervisor |
//!
//! The reins program plays each of these parts: see [`play_part`].
//!
//! ```no_run
//! use reins_vm::{Guest, Home};
//!
//! let home = Home::new("/home/me/.local/state/reins".as_ref());
//! let guest = Guest::new(vec!["make".into()], "/home/me/project".into());
//! let launch = home.prepare(guest, &mut Vec::new())?;
//! std::process::Command::new(&launch.command[0]).args(&launch.command[1..]).status()?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod attempt;
pub mod commands;
mod filter;
mod guest;
mod host;
mod messages;
mod mux;
mod plan;
mod runner;

use std::ffi::OsString;
use std::io;
use std::path::Path;

pub use host::{Choice, Guest, GuestImage, Home, Kernel, Launch, Parts, Survey};
pub use messages::ImageSetup;
pub use plan::Acceleration;

/// If the arguments make this process the runner, the guest's init or its `sudo`, does that work
/// and returns the exit status.
pub fn play_part(arguments: &[OsString]) -> Option<io::Result<u8>> {
    let name = Path::new(arguments.first()?).file_name()?;
    match arguments.get(1).and_then(|flag| flag.to_str()) {
        _ if name == "sudo" && guest::is_inside() => Some(guest::sudo(arguments)),
        Some(runner::FLAG) => Some(runner::run(arguments.get(2)?)),
        Some(guest::INIT_FLAG) if std::process::id() == 1 => Some(guest::init()),
        _ => None,
    }
}
