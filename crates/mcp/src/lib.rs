//! The tool calls of the Model Context Protocol. This crate finds and holds them; it gives no verdict.
//!
//! - A [`Batch`] is what a client sends at once, usually one message. Its [`Call`]s go to a [`Gate`].
//! - A [`Catalog`] learns from a server's replies which of its tools are destructive. For a tool
//!   that it lacks, a [`Listing`] asks the server.
//! - A [`Relay`] does all that between a client and a server on standard streams.
//! - [`Events`] reads the server-sent events in which a server replies over HTTP.
//!
//! ```
//! use reins_mcp::{Batch, Catalog};
//! use reins_model::ToolHint;
//!
//! let catalog = Catalog::default();
//! catalog.learn_from(br#"{"id": 1, "result": {"tools": [
//!     {"name": "drop", "annotations": {"destructiveHint": true}}]}}"#);
//! let batch = Batch::parse(br#"{"id": 2, "method": "tools/call", "params": {"name": "drop"}}"#);
//! assert_eq!(batch.unwrap().calls(&catalog)[0].hint, ToolHint::Destructive);
//! ```

mod batch;
mod call;
mod catalog;
mod events;
mod gate;
mod listing;
mod relay;

pub use batch::Batch;
pub use call::Call;
pub use catalog::Catalog;
pub use events::{Event, Events};
pub use gate::{Gate, Refusal};
pub use listing::{LISTING_TIMEOUT, Listing};
pub use relay::{Relay, StrayOutput, Streams};
