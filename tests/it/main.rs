//! Tests that drive the real binary on the real kernel, each in a throw-away home.

// Helpers here are test code, but clippy only sees `#[test]` functions as such.
#![allow(clippy::unwrap_used)]

mod world;
