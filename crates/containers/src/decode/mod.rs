//! Tells what a request means. Nothing here talks to an engine.

pub mod context;
pub mod dockerfile;
mod fields;
pub mod json;
pub mod mounts;
mod query;
mod request;
mod routes;

pub use query::Query;
pub use request::Request;
pub use routes::{Handler, Payload, is_plain_name};
