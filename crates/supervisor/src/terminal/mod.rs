//! The user's terminal, and the pty that stands in for it.

mod modes;
mod overlay;
mod relay;

pub use self::modes::Terminal;
pub use self::overlay::{Overlay, Update};
pub use self::relay::Relay;
