//! The patterns of rules: paths, command lines and destinations.

pub mod database;
mod destination;
mod grant;
mod path;
mod tool;
pub mod typos;
mod words;

pub use destination::{DestinationPattern, Hosts};
pub use grant::GrantPattern;
pub use path::{Anchors, PathPattern};
pub use tool::ToolPattern;
pub use words::WordsPattern;
