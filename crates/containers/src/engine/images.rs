//! Tells the run's images from the user's. A label would change an image, and cannot be put on one
//! that is pulled. So the run's are those that appear during one of its requests.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use reins_sys::LogError;
use serde_json::json;

use super::client::Client;
use crate::decode::json::{items, text};
use crate::decode::mounts::normalised;
use crate::failure::Result;

/// An image, as a container gets it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub id: String,
    /// Empty for the engine's own. One id can stand for an image of each platform.
    pub platform: String,
}

/// The first symlink on the way to a path in an image.
#[derive(Clone, Debug)]
pub struct Symlink {
    pub path: PathBuf,
    /// Where it leads in the end.
    pub target: PathBuf,
}

impl Symlink {
    /// `path`, with this symlink followed if it is on the way.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.path) {
            Ok(rest) => normalised(&self.target.join(rest)),
            Err(_) => path.to_owned(),
        }
    }
}

/// Ids and tags.
type Names = HashSet<String>;

pub struct Images {
    client: Client,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    own: Names,
    /// What there was before each request that has not ended.
    before_requests: Vec<Arc<Names>>,
}

impl Images {
    pub fn new(client: Client) -> Self {
        Self { client, known: Mutex::default() }
    }

    /// Calls `request`, and takes the images and tags that it adds for the run's.
    pub fn adding<T>(&self, request: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = Arc::new(self.names()?);
        self.known.lock().before_requests.push(before.clone());
        let outcome = request();
        let after = self.names().log_error("list images").unwrap_or_default();
        let mut images = self.known.lock();
        images.own.extend(after.difference(&before).cloned());
        images.before_requests.retain(|other| !Arc::ptr_eq(other, &before));
        outcome
    }

    /// `name` is the id or a whole tag of an image that exists.
    pub fn is_own(&self, name: &str) -> bool {
        let images = self.known.lock();
        images.own.contains(name)
            || images.before_requests.iter().any(|before| !before.contains(name))
    }

    fn names(&self) -> Result<Names> {
        let images = self.client.list("images", &json!({}))?;
        let names =
            images.iter().flat_map(|image| items(&image["RepoTags"]).iter().chain([&image["Id"]]));
        Ok(names.map(|name| text(name).to_owned()).collect())
    }
}
