//! What a container can be given beyond the run's own reach.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

/// What a `container` rule or answer allows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Grant {
    /// Connections to anything but the run's other containers.
    Network,
    /// The host's own network interfaces.
    HostNetwork,
    /// Anything that weakens what keeps a container apart from the host.
    Privileged,
    /// A file or folder that reins cannot guard.
    Bind(PathBuf),
    /// A device.
    Device(PathBuf),
    /// A container, volume, network or image that the run did not make.
    Others(String),
    /// Uploading an image.
    Push(String),
    /// A request or a field that reins does not understand.
    Unknown(String),
}

impl Grant {
    /// The start of its pattern, before any colon.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Network => "network",
            Self::HostNetwork => "host-network",
            Self::Privileged => "privileged",
            Self::Bind(_) => "bind",
            Self::Device(_) => "device",
            Self::Others(_) => "others",
            Self::Push(_) => "push",
            Self::Unknown(_) => "unknown",
        }
    }

    /// What a yes means, for the person who is asked.
    pub fn consequence(&self) -> &'static str {
        match self {
            Self::Network => {
                "containers could then reach any host and your local services, unwatched"
            }
            Self::HostNetwork => {
                "it could then use any port or host that this machine can, unwatched"
            }
            Self::Privileged => "that can give it root on this machine, which --vm would not",
            Self::Bind(_) => "it could use all that is there as root, with no masks and no undo",
            Self::Device(_) => "a disk would give it every file on it",
            Self::Others(_) => "what it holds could be read or lost for good",
            Self::Push(_) => "undo cannot take that back",
            Self::Unknown(_) => "it might give root on this machine, which --vm would not",
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.word())?;
        match self {
            Self::Network | Self::HostNetwork | Self::Privileged => Ok(()),
            Self::Bind(path) | Self::Device(path) => write!(out, ":{}", path.display()),
            Self::Others(name) | Self::Push(name) | Self::Unknown(name) => write!(out, ":{name}"),
        }
    }
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.trim().split_once(':').unwrap_or((text.trim(), "")) {
            ("network", "") => Self::Network,
            ("host-network", "") => Self::HostNetwork,
            ("privileged", "") => Self::Privileged,
            ("bind", path) if !path.is_empty() => Self::Bind(path.into()),
            ("device", path) if !path.is_empty() => Self::Device(path.into()),
            ("others", name) if !name.is_empty() => Self::Others(name.into()),
            ("push", name) if !name.is_empty() => Self::Push(name.into()),
            ("unknown", name) if !name.is_empty() => Self::Unknown(name.into()),
            _ => {
                return Err("expected network, host-network, privileged, bind:PATH, device:PATH, \
                    others:NAME, push:IMAGE or unknown:NAME"
                    .into());
            }
        })
    }
}
