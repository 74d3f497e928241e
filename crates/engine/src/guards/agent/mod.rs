//! Serves the requests of the agent's hooks, and of `reins` commands inside the run.

mod socket;
mod undo;

pub use self::socket::AgentSocket;
pub use self::undo::UndoRequests;
