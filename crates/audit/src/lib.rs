//! The record of each run: a log in which every line is chained to the last, signed at intervals.
//! docs/log.md describes the stored format.
//!
//! - A [`Store`] is the state folder, with one [`Run`] in it for each `reins exec`.
//! - A [`Log`] appends [`Record`]s to a live run's log, and a [`Reader`] reads or follows one.
//! - [`verify`] checks a log against its chain and signatures, given only a [`PublicKey`].
//! - An [`Exporter`] sends records elsewhere, and a [`WriteLog`] writes the plain `log_file`.
//! - [`text`] makes what a run said safe to show.
//!
//! ```
//! use reins_audit::{Log, PublicKey, Record, Store};
//!
//! let folder = tempfile::tempdir()?;
//! let store = Store { root: folder.path().to_owned() };
//! let (run, _lifeline) = store.create_run(None, folder.path(), "make", "generic")?;
//! let log = Log::create(&store, &run)?;
//! log.append(&mut Record::note("write", "/project/main.o"))?;
//! log.finish(0)?;
//!
//! let intact = reins_audit::verify(&run.folder, &PublicKey::read(&store.public_key())?)?;
//! assert_eq!(intact.records, 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod chain;
mod export;
mod keys;
mod kind;
mod log;
mod reader;
mod record;
mod store;
pub mod text;
mod verify;
mod write_log;

pub use export::{Destination, Exporter};
pub use keys::PublicKey;
pub use kind::RecordKind;
pub use log::{Head, Log};
pub use reader::Reader;
pub use record::{Answer, Record};
pub use store::{Run, RunInfo, RunState, Store};
pub use verify::{Alteration, Intact, verify};
pub use write_log::{Disposition, WriteLog};

/// The version of a run's stored files.
pub const FORMAT: u32 = 1;

/// Adds the path to an error about it.
fn about(path: &std::path::Path) -> impl Fn(std::io::Error) -> std::io::Error {
    move |error| std::io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Random bytes, as lower-case hex.
pub fn random_hex<const BYTES: usize>() -> std::io::Result<String> {
    let mut bytes = [0; BYTES];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(hex::encode(bytes))
}
