//! JSON-RPC messages, one to a line, for relays.
//!
//! A [`Message`] that is not edited is written out as it came. A line that cannot be passed on is
//! an [`Invalid`], which knows whom to answer, so that nobody waits for ever.
//!
//! ```
//! use reins_jsonrpc::{Kind, Reader};
//!
//! let input = "{\"id\": 1, \"method\": \"ping\"}\n{\"id\": 2, \"method\": \"ping\", oops}\n";
//! let mut reader = Reader::new(input.as_bytes());
//! let message = reader.next().unwrap().unwrap();
//! assert_eq!((message.kind(), message.method()), (Kind::Request, "ping"));
//! let invalid = reader.next().unwrap().unwrap_err();
//! assert_eq!(invalid.to_error().id(), 2);
//! ```

mod invalid;
mod message;
mod outline;
mod parse;
mod reader;

pub use invalid::{Cause, Invalid};
pub use message::{Kind, Message, code};
pub use parse::parse;
pub use reader::{MAX_MESSAGE_BYTES, Reader};
