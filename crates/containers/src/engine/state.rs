//! What the run has made on one engine.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde_json::Value;

use super::arrivals::Arrivals;
use super::client::Client;
use super::container::Container;
use super::helpers::{HELPER_LABEL, Helpers};
use super::images::{Image, Images, Symlink};
use super::waits::Waits;
use crate::address::Address;
use crate::decode::json::{object_at, text};
use crate::failure::{Failure, Result};
use crate::host::Host;

/// On each container, volume and network that a run makes. Its value is the run's id.
pub const RUN_LABEL: &str = "reins.run";

/// What an [`Engine`] is made from.
pub struct EngineSetup {
    /// Where it listens.
    pub address: Address,
    /// The run's id.
    pub run: String,
    /// A folder that the run cannot reach, for files that helpers read.
    pub folder: PathBuf,
    /// What guards the run's files.
    pub host: Arc<dyn Host>,
}

/// One engine, as one run uses it.
pub struct Engine {
    pub(crate) client: Client,
    pub(crate) host: Arc<dyn Host>,
    pub(super) run: String,
    pub(crate) helpers: Helpers,
    /// By id. A label would not do, since a container inherits those of its image.
    containers: Mutex<HashMap<String, Arc<Container>>>,
    /// The ids of the commands that were allowed into a container, each with that container's.
    pub(crate) execs: Mutex<HashMap<String, String>>,
    /// The engine gives these no label.
    pub(crate) anonymous_volumes: Mutex<HashSet<String>>,
    pub(crate) images: Images,
    pub(crate) waits: Waits,
    /// The first symlink on the way to each path that has been looked up in an image.
    pub(super) image_symlinks: Mutex<HashMap<(Image, PathBuf), Option<Symlink>>>,
    /// Written while a mount inside a volume is checked and made. Read while a container that has
    /// no binds is started or copied to, since it could change the volume.
    pub(super) volume_contents: RwLock<()>,
    /// Made when the first container with a guarded bind starts.
    pub(super) arrivals: Mutex<Option<Arc<Arrivals>>>,
    /// Held while the run's default network is looked up or made.
    pub(super) default_network: Mutex<()>,
    /// Read while something is made or started, so that nothing outlives the clearing up.
    pub(super) has_ended: RwLock<bool>,
}

impl Engine {
    /// Sends nothing yet.
    pub fn new(setup: EngineSetup) -> Arc<Self> {
        let client = Client::new(setup.address);
        Arc::new(Self {
            helpers: Helpers::new(client.clone(), &setup.run, &setup.folder),
            host: setup.host,
            run: setup.run,
            containers: Mutex::default(),
            execs: Mutex::default(),
            anonymous_volumes: Mutex::default(),
            images: Images::new(client.clone()),
            waits: Waits::default(),
            image_symlinks: Mutex::default(),
            volume_contents: RwLock::default(),
            arrivals: Mutex::default(),
            default_network: Mutex::default(),
            has_ended: RwLock::default(),
            client,
        })
    }

    /// Whether any connection to it has succeeded.
    pub fn has_answered(&self) -> bool {
        self.client.has_connected()
    }

    pub(crate) fn own_container(&self, id: &str) -> Option<Arc<Container>> {
        self.containers.lock().get(id).cloned()
    }

    pub(crate) fn own_containers(&self) -> Vec<Arc<Container>> {
        self.containers.lock().values().cloned().collect()
    }

    pub(crate) fn add_container(&self, container: Container) {
        self.containers.lock().insert(container.id.clone(), Arc::new(container));
    }

    /// Marks what `request` creates as the run's.
    pub(crate) fn label(&self, request: &mut Value) {
        let labels = object_at(request, "Labels");
        if let Some(labels) = labels.as_object_mut() {
            labels.retain(|name, _| !name.starts_with("reins."));
        }
        labels[RUN_LABEL] = self.run.as_str().into();
    }

    /// Whether the run made the volume or network that has these details.
    pub(crate) fn has_made(&self, details: &Value) -> bool {
        details["Labels"][RUN_LABEL] == self.run.as_str()
            || self.anonymous_volumes.lock().contains(text(&details["Name"]))
    }

    /// Whether an item of a list is one of this run's helpers.
    pub(crate) fn is_helper(&self, item: &Value) -> bool {
        item["Labels"][HELPER_LABEL] == self.run.as_str()
    }

    /// Keeps the run's end off while it lives.
    pub(crate) fn while_live(&self) -> Result<RwLockReadGuard<'_, bool>> {
        let has_ended = self.has_ended.read_recursive();
        if *has_ended {
            return Err(Failure::Refused("the run has ended".into()));
        }
        Ok(has_ended)
    }
}
