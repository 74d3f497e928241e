//! What the runner and the guest's init agree on. Both are the same build of reins.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// The names of the two virtio ports.
pub const STREAMS_PORT: &str = "reins.streams";
pub const COMMANDS_PORT: &str = "reins.commands";

/// The most servers of the guest that are offered on the host at once.
pub const MAX_SERVERS: usize = 128;

/// A view of the host's files, with a virtiofsd of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Share {
    /// Beneath the overlay. The guest keeps what it has read.
    System,
    /// For the places that both sides change.
    Live,
}

impl Share {
    pub const ALL: [Self; 2] = [Self::System, Self::Live];

    pub fn tag(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::Live => "live",
        }
    }
}

/// What a stream leads to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Service {
    /// On the host: takes [`Event`]s, and gives [`Order`]s.
    Control,
    /// On the host: the run's socket for an agent's hooks.
    AgentSocket,
    /// On the host: the run's ssh agent.
    SshAgent,
    /// In the guest: a new command.
    Session,
    /// In the guest: the TCP server that listens at this address.
    Server(SocketAddr),
}

/// From the guest, and so untrusted.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// It waits for its [`Setup`].
    Booted,
    /// It takes sessions.
    Ready,
    /// All the addresses at which its TCP servers listen.
    Servers(BTreeSet<SocketAddr>),
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    SetUp(Box<Setup>, SystemTime),
    PowerOff,
}

/// What makes the guest look like the host.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub user: User,
    pub hostname: String,
    pub directory: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
    /// The places that are the host's own. None is inside another.
    pub shared: Vec<PathBuf>,
    pub private: Vec<PrivateFile>,
    /// The guest kernel's modules.
    pub modules: PathBuf,
    /// The abstract name of the socket for an agent's hooks.
    pub agent_socket: Option<String>,
    pub max_processes: Option<u32>,
    pub image: Option<ImageSetup>,
}

/// What a guest adds to the container image that is its system.
#[derive(Serialize, Deserialize)]
pub struct ImageSetup {
    /// The image's id. The guest's changes to each image are kept apart.
    pub id: String,
    /// Each place with the host's file or folder to show there.
    pub mounts: Vec<(PathBuf, PathBuf)>,
    /// Each place with the target of a symlink to make there.
    pub symlinks: Vec<(PathBuf, PathBuf)>,
    /// Each place with the content of a file to put there, at the first start on this image.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// The variables that it sets for the command.
    pub variables: Vec<(OsString, OsString)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub umask: u32,
    pub max_open_files: Option<u64>,
}

/// A file or folder of the system that the host does not let the user read. The overlay could not
/// copy it, so the guest gets an empty one of its own.
#[derive(Debug, Serialize, Deserialize)]
pub struct PrivateFile {
    pub path: PathBuf,
    pub is_folder: bool,
}
