//! The patterns of rules: paths, command lines and destinations.

pub mod database;
mod destination;
mod path;
pub mod typos;
mod words;

pub use destination::{DestinationPattern, Hosts};
pub use path::{Anchors, PathPattern};
pub use words::WordsPattern;
