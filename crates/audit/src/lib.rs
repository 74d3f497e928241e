//! The record of each run: a log in which every line is chained to the last, signed at intervals.
//! docs/log.md describes the stored format.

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
