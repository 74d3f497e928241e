//! Where container engines listen.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use reins_model::{Endpoint, Transport};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const SOCKET_NAMES: [&str; 3] = ["docker.sock", "docker.raw.sock", "podman.sock"];
const MAX_CONTEXT_BYTES: usize = 64 << 10;

/// The address of an engine on this machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Address {
    /// A socket, free of symlinks.
    Unix(PathBuf),
    /// A port on loopback, without TLS.
    Tcp(SocketAddr),
}

impl Address {
    /// From a URL as `DOCKER_HOST` has it. `None` for an engine whose requests cannot be read, or
    /// whose paths are another machine's.
    fn of_url(url: &str) -> Option<Self> {
        if let Some(path) = url.strip_prefix("unix://") {
            return Path::new(path).canonicalize().ok().map(Self::Unix);
        }
        let place = url.strip_prefix("tcp://")?.trim_end_matches('/');
        let address = match place.strip_prefix("localhost:") {
            Some(port) => SocketAddr::from((Ipv4Addr::LOCALHOST, port.parse().ok()?)),
            None => place.parse().ok()?,
        };
        address.ip().is_loopback().then_some(Self::Tcp(address))
    }

    /// A TCP socket is returned as a Unix one, since reading and writing are the same for both.
    pub(crate) fn connect(&self) -> io::Result<UnixStream> {
        match self {
            Self::Unix(path) => UnixStream::connect(path),
            Self::Tcp(address) => {
                let stream = TcpStream::connect(address)?;
                stream.set_nodelay(true)?;
                Ok(OwnedFd::from(stream).into())
            }
        }
    }

    /// The address as the policy judges it.
    pub fn endpoint(&self) -> Endpoint<'_> {
        match self {
            Self::Unix(path) => Endpoint::Unix(path),
            Self::Tcp(address) => {
                Endpoint::Inet { address: *address, name: None, transport: Transport::Tcp }
            }
        }
    }
}

/// The engines that the user's variables and contexts name.
pub struct Addresses(Vec<Address>);

impl Addresses {
    /// `settings` is the client's folder, usually `~/.docker`.
    pub fn find(settings: &Path, variable: impl Fn(&str) -> Option<String>) -> Self {
        let uses_tls = variable("DOCKER_TLS_VERIFY").is_some_and(|value| !value.is_empty());
        let urls = ["DOCKER_HOST", "CONTAINER_HOST"].into_iter().filter_map(&variable);
        let mut urls = Vec::from_iter(urls.filter(|url| !uses_tls || url.starts_with("unix:")));
        for context in settings.join("contexts/meta").read_dir().into_iter().flatten().flatten() {
            let has_keys = settings.join("contexts/tls").join(context.file_name()).exists();
            if !has_keys {
                urls.extend(url_of_context(&context.path()));
            }
        }
        Self(urls.iter().filter_map(|url| Address::of_url(url)).collect())
    }

    /// The engine that a connection leads to, if it does.
    pub fn engine_at(&self, to: Endpoint<'_>) -> Option<Address> {
        match to {
            Endpoint::Unix(path) => {
                let address = Address::Unix(path.to_owned());
                let has_usual_name = SOCKET_NAMES.iter().any(|name| path.ends_with(name));
                (has_usual_name || self.0.contains(&address)).then_some(address)
            }
            Endpoint::Inet { address, transport: Transport::Tcp, .. } => {
                let address = Address::Tcp(address);
                self.0.contains(&address).then_some(address)
            }
            _ => None,
        }
    }
}

fn url_of_context(folder: &Path) -> Option<String> {
    let text = reins_sys::file::read_small(&folder.join("meta.json"), MAX_CONTEXT_BYTES).ok()?;
    let context: Value = serde_json::from_slice(&text).ok()?;
    Some(context["Endpoints"]["docker"]["Host"].as_str()?.to_owned())
}
