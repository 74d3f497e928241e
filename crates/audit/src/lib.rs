//! The record of each run: a log in which every line is chained to the last, signed at intervals.
//! docs/log.md describes the stored format.
//!
//! - A [`Log`] appends records to a live run's log, and a [`Reader`] reads or follows one.
//! - [`verify`] checks a log against its chain and signatures, given only a [`PublicKey`].
//! - An [`Exporter`] sends records elsewhere, and a [`WriteLog`] writes the plain `log_file`.
//!
//! ```
//! use reins_audit::{Log, PUBLIC_KEY_FILE, PublicKey};
//! use reins_model::Record;
//!
//! let folder = tempfile::tempdir()?;
//! let keys = folder.path().join("keys");
//! let log = Log::create(folder.path(), &keys, "abc123", Record::note("start", "make"))?;
//! log.append(&mut Record::note("write", "/project/main.o"))?;
//! log.finish(0)?;
//!
//! let key = PublicKey::read(&keys.join(PUBLIC_KEY_FILE))?;
//! assert_eq!(reins_audit::verify(folder.path(), &key)?.records, 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod chain;
mod error;
mod export;
mod keys;
mod log;
mod reader;
mod verify;
mod write_log;

pub use chain::{LOG_FILE, SEAL_FILE, exit_status};
pub use error::with_path;
pub use export::{Destination, Exporter};
pub use keys::{PUBLIC_KEY_FILE, PublicKey, random_hex};
pub use log::{Head, Log};
pub use reader::Reader;
pub use verify::{Alteration, Intact, verify};
pub use write_log::{Disposition, WriteLog};
