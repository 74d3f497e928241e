//! Where the user's session bus is.

use std::path::{Path, PathBuf};

use reins_model::Endpoint;

use super::places::Places;
use crate::paths::resolve_existing;

pub enum BusAddress {
    Path(PathBuf),
    Abstract(String),
}

impl BusAddress {
    /// From an address such as `unix:path=/run/user/1000/bus,guid=1f`, or else the usual place.
    pub fn of_session(places: &Places) -> Option<Self> {
        let Some(address) = places.variable("DBUS_SESSION_BUS_ADDRESS") else {
            let folder = Path::new(places.variable("XDG_RUNTIME_DIR")?);
            return Some(Self::Path(resolve_existing(&folder.join("bus"))));
        };
        let addresses = address.to_str()?.split(';').filter_map(|each| each.strip_prefix("unix:"));
        addresses.flat_map(|keys| keys.split(',')).find_map(|key| match key.split_once('=')? {
            ("path", path) => Some(Self::Path(resolve_existing(path.as_ref()))),
            ("abstract", name) => Some(Self::Abstract(name.into())),
            _ => None,
        })
    }

    pub fn endpoint(&self) -> Endpoint<'_> {
        match self {
            Self::Path(path) => Endpoint::Unix(path),
            Self::Abstract(name) => Endpoint::Abstract(name.as_bytes()),
        }
    }
}
