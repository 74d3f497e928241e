//! Decides the calls to MCP servers' tools, on standard streams and over HTTP alike.

mod gate;
mod in_editor;
mod local;
mod remote;

pub use self::gate::Tools;
pub use self::in_editor::EditorTools;
pub use self::local::LocalServers;
pub use self::remote::RemoteServers;
