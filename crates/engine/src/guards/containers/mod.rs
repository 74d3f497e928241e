//! The run's containers. `reins-containers` reads each request to an engine; this judges those,
//! and guards the files that a container shares with the run.

mod attribution;
mod authorizer;
mod changes;
mod covers;
mod exposures;
mod guard;
mod host;
mod leftovers;
mod logins;
mod shared;

pub use self::guard::Containers;
pub use self::leftovers::clear_up_containers;
pub use self::shared::SharedFolders;
