//! What a run tries to do, free of the system call that it used.

use std::ffi::OsString;
use std::fmt;
use std::net::SocketAddr;
use std::path::Path;

use crate::ToolCall;

/// One thing that a process tries to do. Every path is absolute and free of symlinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    /// Open a file to read it.
    Read {
        /// The file.
        path: &'a Path,
    },
    /// Create or alter a file. An open for reading and writing is a `Read`, then a `Write`.
    Write {
        /// The file.
        path: &'a Path,
        /// What happens to it.
        change: Change<'a>,
    },
    /// Remove a name.
    Delete {
        /// The name.
        path: &'a Path,
        /// Whether it is an (empty) directory.
        is_directory: bool,
    },
    /// Move a name, replacing whatever has the new one.
    Rename {
        /// The old name.
        from: &'a Path,
        /// The new name.
        to: &'a Path,
        /// Whether either end is a directory.
        is_directory: bool,
        /// Whether the two swap places.
        exchange: bool,
    },
    /// Give a file one more name.
    Link {
        /// The existing file.
        from: &'a Path,
        /// The new name.
        to: &'a Path,
    },
    /// Start a program.
    Exec {
        /// The file that will run.
        program: &'a Path,
        /// The path as the caller spelled it, which may be relative or a symlink.
        named: &'a Path,
        /// The arguments, starting with the name that the program is told it has.
        argv: &'a [OsString],
        /// The caller's working directory.
        cwd: &'a Path,
    },
    /// Connect a socket, or send it a datagram.
    Connect {
        /// The destination.
        to: Endpoint<'a>,
        /// Who listens there.
        peer: Peer,
    },
    /// Send a request or a statement over a connection that is inspected.
    Send {
        /// The destination.
        to: Endpoint<'a>,
        /// The part in which no secret belongs.
        content: &'a str,
        /// The part in which a token may, though not one that the run has read from a file.
        headers: &'a str,
    },
    /// Call a tool of an MCP server.
    Tool(ToolCall<'a>),
    /// Bind a socket. Binding to a path is also a `Write` that creates it.
    Listen {
        /// The address. Port 0 asks for an ephemeral one.
        on: Endpoint<'a>,
    },
    /// Reach into a process outside the run.
    Intrude {
        /// The process; negative for a group.
        pid: i32,
        /// By what means.
        how: Intrusion,
    },
}

/// What an [`Action::Write`] does to its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'a> {
    /// Create a file, FIFO or socket. A nameless file is judged as one in its directory.
    Create,
    /// Create a directory.
    CreateDirectory,
    /// Create a symlink.
    CreateSymlink {
        /// What the link says, unresolved.
        target: &'a Path,
    },
    /// Open an existing file for writing, or truncate it.
    Content,
    /// Change who may use it: mode, owner or access control list.
    Access,
    /// Change its times, extended attributes or flags.
    Attributes,
}

/// A socket address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint<'a> {
    /// An IP address and port. An IPv4-mapped address is given as IPv4.
    Inet {
        /// The address and port.
        address: SocketAddr,
        /// The host name that the run looked up to get the address, when known.
        name: Option<&'a str>,
        /// TCP or UDP.
        transport: Transport,
    },
    /// A Unix socket in the filesystem.
    Unix(&'a Path),
    /// A Unix socket in the abstract namespace, without the leading NUL.
    Abstract(&'a [u8]),
}

/// The protocol of an [`Endpoint::Inet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transport {
    /// A TCP connection.
    Tcp,
    /// UDP datagrams.
    Udp,
}

/// Who is at the far end of an [`Action::Connect`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// A listener of this run.
    Run,
    /// Another machine, or a local service outside the run.
    Outside,
    /// One of reins's own controls, such as the dashboard.
    Reins,
}

/// The means of an [`Action::Intrude`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intrusion {
    /// Send it a signal, or have one sent.
    Signal,
    /// Trace it, or read its memory, environment or descriptors.
    Inspect,
    /// Change its limits, priority or `/proc` settings.
    Adjust,
}

impl fmt::Display for Endpoint<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inet { name: Some(name), address, .. } => {
                write!(out, "{name}:{}", address.port())
            }
            Self::Inet { address, .. } => {
                write!(out, "{}", std::net::SocketAddr::new(address.ip(), address.port()))
            }
            Self::Unix(path) => write!(out, "unix:{}", path.display()),
            Self::Abstract(name) => write!(out, "unix:@{}", String::from_utf8_lossy(name)),
        }
    }
}

impl<'a> Action<'a> {
    /// The `action` of its record.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Read { .. } => "read",
            Self::Write { .. } => "write",
            Self::Delete { .. } => "delete",
            Self::Rename { .. } => "rename",
            Self::Link { .. } => "link",
            Self::Exec { .. } => "exec",
            Self::Connect { .. } => "connect",
            Self::Send { .. } => "request",
            Self::Tool(_) => "tool",
            Self::Listen { .. } => "listen",
            Self::Intrude { how: Intrusion::Signal, .. } => "signal",
            Self::Intrude { how: Intrusion::Inspect, .. } => "inspect",
            Self::Intrude { how: Intrusion::Adjust, .. } => "adjust",
        }
    }

    /// The path that it acts on; of two, the new one.
    pub fn path(&self) -> Option<&'a Path> {
        match *self {
            Self::Read { path } | Self::Write { path, .. } | Self::Delete { path, .. } => {
                Some(path)
            }
            Self::Rename { to, .. } | Self::Link { to, .. } => Some(to),
            _ => None,
        }
    }

    /// The old path of a rename or link.
    pub fn source(&self) -> Option<&'a Path> {
        match *self {
            Self::Rename { from, .. } | Self::Link { from, .. } => Some(from),
            _ => None,
        }
    }
}

impl Change<'_> {
    /// The `change` of its record.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::CreateDirectory => "mkdir",
            Self::CreateSymlink { .. } => "symlink",
            Self::Content => "content",
            Self::Access => "access",
            Self::Attributes => "attributes",
        }
    }
}
