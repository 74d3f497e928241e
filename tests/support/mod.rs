//! The fixture that every test target shares.

// Each target uses only a part of it.
#![allow(dead_code)]

pub mod dashboard;
mod engine;
pub mod tools;
pub mod world;
