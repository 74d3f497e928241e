//! HTTP/1.1 over blocking sockets.
//!
//! Each connection carries one request, so no byte that a client sends can be taken for a second
//! one. The engine takes some connections over for raw streams, with or without an `Upgrade`, and
//! passes on half-closes; a general HTTP library would hide both.

mod body;
mod head;

pub use body::{Body, ChunkedWriter, read_whole};
pub use head::{Headers, RequestHead, ResponseHead};
