//! Which engine is behind the socket. Podman takes Docker's requests, but not all mean the same there.

use super::state::Engine;
use crate::decode::json::{items, text};
use crate::failure::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Docker,
    /// Its networks are apart from the host's.
    RootlessPodman,
    PodmanAsRoot,
}

impl Engine {
    pub(crate) fn kind(&self) -> Result<Kind> {
        let version = self.client.get("/version")?;
        let mut names = items(&version["Components"]).iter().map(|part| text(&part["Name"]));
        if !names.any(|name| name.starts_with("Podman")) {
            return Ok(Kind::Docker);
        }
        let info = self.client.get("/info")?;
        let is_rootless = items(&info["SecurityOptions"]).contains(&"name=rootless".into());
        Ok(if is_rootless { Kind::RootlessPodman } else { Kind::PodmanAsRoot })
    }
}
