//! BuildKit's two connections, which become gRPC over HTTP/2.
//!
//! On `/grpc` the client asks for builds. On `/session` the roles are swapped, and the engine asks
//! the client for files and logins.

mod control;
mod grpc;
mod protobuf;
mod session;
pub mod solve;

pub use control::Control;
pub use grpc::proxy;
pub use session::Session;
