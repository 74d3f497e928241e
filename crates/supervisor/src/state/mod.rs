//! The state that all the calls of one run share.

mod changes;
mod context;
mod deep_files;
mod listeners;
mod private_ports;
mod system_links;
mod terminals;
mod traps;
mod udp_holds;

pub use self::changes::Epoch;
pub use self::context::Context;
pub use self::private_ports::MAX_PRIVATE_PORTS;
pub use self::terminals::{PTY_MAJOR, Terminals, device_of};
pub use self::traps::Traps;
pub use self::udp_holds::{Deferred, HeldSocket};
