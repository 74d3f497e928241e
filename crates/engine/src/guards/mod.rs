//! Each guard turns what it sees into requests for a decision.
//!
//! The [`Enforcer`] answers the supervisor, and the [`NetworkAuthorizer`] the proxy. The other
//! guards look at what no single call shows, each on a thread of its own.

mod agent;
mod calls;
mod containers;
mod content;
mod deadline;
mod disk;
mod enforcer;
mod guest;
mod kubeconfig;
mod login;
mod maintenance;
mod masks;
mod network;
mod observer;
mod own_socket;
mod secret_reads;
mod session_bus;
mod ssh;
mod tools;
mod undo;

pub use self::agent::{AgentSocket, UndoNews, UndoNotices, UndoRequests};
pub use self::calls::{Actions, FolderMoves, Writes};
pub use self::containers::{Containers, SharedFolders, clear_up_containers};
pub use self::content::ContentGuard;
pub use self::deadline::Deadline;
pub use self::disk::{DiskGuard, RecentWrites};
pub use self::enforcer::Enforcer;
pub use self::guest::GuestCommands;
pub use self::kubeconfig::Kubeconfigs;
pub use self::login::{AgentLogin, Keys, LoginRequests};
pub use self::maintenance::Maintenance;
pub use self::masks::{MaskMode, MaskedFiles, SecretFinder};
pub use self::network::NetworkAuthorizer;
pub use self::observer::Observer;
pub use self::secret_reads::SecretReads;
pub use self::session_bus::SessionBus;
pub use self::ssh::{SshAgent, SshSocket};
pub use self::tools::{EditorTools, LocalServers, RemoteServers, Tools};
pub use self::undo::{Checkpoints, Commits, Effects, Journal, Scratch, Versions};
