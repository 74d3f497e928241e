//! Serves a connection in its protocol.
//!
//! A refused database statement is swapped for a stand-in that must fail, and that failure is
//! reworded on its way back. So it is the server that keeps replies in order and aborts the transaction.

mod catalog;
mod dispatch;
mod identify;
pub mod mysql;
mod passwords;
mod pipe;
pub mod postgres;
pub mod redis;
mod refusals;
mod statements;
