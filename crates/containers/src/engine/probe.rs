//! Finds the symlinks in an image or a volume, through a container that is never started.

use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::Engine;
use super::helpers::HELPER_LABEL;
use super::images::{Image, Symlink};
use crate::decode::Query;
use crate::decode::json::text;
use crate::failure::{Failure, Result, optional};
use crate::helper::FILES;

/// Go's `os.ModeSymlink`.
const SYMLINK_BIT: u64 = 1 << 27;

/// Removes its container when it is dropped.
struct Probe<'a> {
    engine: &'a Engine,
    id: String,
}

impl Engine {
    /// The answers are kept, since an image never changes.
    pub(crate) fn symlinks_in_image(&self, image: &Image, paths: &[&Path]) -> Result<Vec<Symlink>> {
        let mut probe = None;
        let mut found = Vec::new();
        for path in paths {
            let key = (image.clone(), path.to_path_buf());
            if let Some(known) = self.image_symlinks.lock().get(&key) {
                found.extend(known.clone());
                continue;
            }
            let probe = match &probe {
                Some(probe) => probe,
                None => probe.insert(self.probe_image(image)?),
            };
            let symlink = probe.first_symlink(path)?;
            found.extend(symlink.clone());
            self.image_symlinks.lock().insert(key, symlink);
        }
        Ok(found)
    }

    /// `inner` is a path from the top of the volume, or of its folder `subpath`.
    pub(super) fn has_symlink_in_volume(
        &self,
        name: &str,
        subpath: &Value,
        inner: &Path,
    ) -> Result<bool> {
        let options = json!({"NoCopy": true, "Subpath": subpath});
        let mount =
            json!({"Type": "volume", "Source": name, "Target": FILES, "VolumeOptions": options});
        let request = json!({
            "Image": self.helpers.helper_image()?,
            "HostConfig": {"Mounts": [mount]},
        });
        let probe = self.create_probe(request, "")?;
        Ok(probe.first_symlink(&Path::new(FILES).join(inner))?.is_some())
    }

    fn probe_image(&self, image: &Image) -> Result<Probe<'_>> {
        let config = self.client.inspect("images", &image.id)?["Config"].take();
        let blank = |name: &str| -> Value {
            let keys = config[name].as_object().into_iter().flat_map(|entries| entries.keys());
            keys.map(|key| (key, "")).collect()
        };
        let request = json!({
            "Image": image.id,
            // Compose would take it for one of its own.
            "Labels": blank("Labels"),
            // The image's volumes would hide what is beneath them. A tmpfs takes the place of
            // each, and is mounted only at a start.
            "HostConfig": {"Tmpfs": blank("Volumes")},
        });
        self.create_probe(request, &image.platform)
    }

    fn create_probe(&self, mut request: Value, platform: &str) -> Result<Probe<'_>> {
        request["Entrypoint"] = json!(["never-started"]);
        request["WorkingDir"] = "/".into();
        request["Labels"][HELPER_LABEL] = self.run.as_str().into();
        request["HostConfig"]["NetworkMode"] = "none".into();
        let target = Query::of(&[("platform", platform)]).after("/containers/create");
        let created = self.client.post_json(&target, &request)?;
        Ok(Probe { engine: self, id: text(&created["Id"]).to_owned() })
    }
}

impl Probe<'_> {
    fn first_symlink(&self, path: &Path) -> Result<Option<Symlink>> {
        let from_top = Vec::from_iter(path.ancestors()).into_iter().rev().skip(1);
        for step in from_top {
            let Some(stat) = optional(self.stat(step))? else { break };
            if stat["mode"].as_u64().is_none_or(|mode| mode & SYMLINK_BIT != 0) {
                let target = text(&stat["linkTarget"]).into();
                return Ok(Some(Symlink { path: step.to_owned(), target }));
            }
        }
        Ok(None)
    }

    fn stat(&self, path: &Path) -> Result<Value> {
        let query = Query::of(&[("path", &path.to_string_lossy())]);
        let target = query.after(&format!("/containers/{}/archive", self.id));
        let encoded = self.engine.client.header(&target, "X-Docker-Container-Path-Stat")?;
        let bytes = STANDARD.decode(encoded.replace('-', "+").replace('_', "/"));
        let stat = bytes.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        stat.ok_or_else(|| {
            Failure::Refused(format!("the engine does not tell what {} is", path.display()))
        })
    }
}

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        self.engine.helpers.remove_helper(&self.id);
    }
}
