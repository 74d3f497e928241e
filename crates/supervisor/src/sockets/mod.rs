//! Connecting, binding and sending. The supervisor does each on its own copy of the caller's
//! socket.

mod address;
pub mod bind;
pub mod connect;
pub mod private_ports;
pub mod redirect;
pub mod send;
mod udp_hold;
