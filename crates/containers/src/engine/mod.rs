//! One engine: what the run has made there, and how that starts and ends.

mod arrivals;
mod clear_up;
mod client;
mod container;
mod exposure;
mod helpers;
mod images;
mod kind;
mod lifecycle;
mod mounting;
mod networks;
mod probe;
mod state;
mod targets;
mod volumes;
mod waits;

pub use self::arrivals::changed_at;
pub use self::clear_up::{Removed, clear_up};
pub use self::client::Reply;
pub use self::container::{Bind, Container, Ports};
pub use self::images::Image;
pub use self::kind::Kind;
pub use self::state::{Engine, EngineSetup, RUN_LABEL};
pub use self::targets::Purpose;
