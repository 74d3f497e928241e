//! Serves the requests of the agent's hooks, and of `reins` commands inside the run.

mod socket;
mod undo;
mod undo_news;
mod undo_notices;
mod views;

pub use self::socket::AgentSocket;
pub use self::undo::UndoRequests;
pub use self::undo_news::UndoNews;
pub use self::undo_notices::UndoNotices;
