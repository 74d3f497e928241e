//! A prune passes if all that it could remove is the run's own.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::exchange::Exchange;
use crate::authorizer::Need;
use crate::decode::json::{items, text};
use crate::failure::{Failure, Result};

const BUILT_IN_NETWORKS: [&str; 4] = ["bridge", "host", "none", "podman"];
/// From this version of the API, a prune spares named volumes unless it is told otherwise.
const SPARES_NAMED_VOLUMES: u32 = 42;

impl Exchange<'_, '_> {
    pub fn prune(&mut self) -> Result<()> {
        let kind = self.request.resource();
        let (noun, others) = match kind.as_str() {
            "containers" => ("container", self.others_containers()?),
            "volumes" => ("volume", self.others_volumes()?),
            "networks" => ("network", self.others_networks()?),
            "images" => ("image", self.others_images()?),
            _ => ("cache", vec!["build-cache".to_owned()]),
        };
        self.request.needs.extend(others.iter().map(|name| Need::others(noun, name)));
        self.permit(if noun == "cache" { "the build cache".into() } else { kind })?;
        self.pass()
    }

    /// The values of one of the request's filters. Any other filter only narrows the prune.
    fn filter(&self, name: &str) -> Result<Vec<String>> {
        let filters: Value = match self.request.query.get("filters") {
            "" => Value::Null,
            given => serde_json::from_str(given).map_err(Failure::invalid)?,
        };
        Ok(match &filters[name] {
            Value::Object(values) => values.keys().cloned().collect(),
            values => items(values).iter().map(|value| text(value).to_owned()).collect(),
        })
    }

    /// Those of one kind that pass `filters` and the request's labels.
    fn candidates(&self, kind: &str, mut filters: Value) -> Result<Vec<Value>> {
        let labels = self.filter("label")?;
        if !labels.is_empty() {
            filters["label"] = labels.into();
        }
        self.engine.client.list(kind, &filters)
    }

    fn others_containers(&self) -> Result<Vec<String>> {
        let mut found = self.candidates("containers", json!({}))?;
        found.retain(|container| {
            !matches!(text(&container["State"]), "running" | "paused")
                && self.engine.own_container(text(&container["Id"])).is_none()
                && !self.engine.is_helper(container)
        });
        Ok(found
            .iter()
            .map(|each| text(&each["Names"][0]).trim_start_matches('/').to_owned())
            .collect())
    }

    fn others_volumes(&self) -> Result<Vec<String>> {
        let mut found = self.candidates("volumes", json!({"dangling": ["true"]}))?;
        let is_recent =
            self.request.minor_version().is_some_and(|minor| minor >= SPARES_NAMED_VOLUMES);
        if is_recent && self.filter("all")?.is_empty() {
            found.retain(|volume| volume["Labels"].get("com.docker.volume.anonymous").is_some());
        }
        Ok(self.others_among(&found))
    }

    fn others_networks(&self) -> Result<Vec<String>> {
        let mut found = self.candidates("networks", json!({"dangling": ["true"]}))?;
        found.retain(|network| !BUILT_IN_NETWORKS.contains(&text(&network["Name"])));
        Ok(self.others_among(&found))
    }

    fn others_among(&self, found: &[Value]) -> Vec<String> {
        let others = found.iter().filter(|details| !self.engine.has_made(details));
        others.map(|details| text(&details["Name"]).to_owned()).collect()
    }

    fn others_images(&self) -> Result<Vec<String>> {
        let only_untagged =
            self.filter("dangling")?.iter().all(|value| value == "true" || value == "1");
        let filters = if only_untagged { json!({"dangling": ["true"]}) } else { json!({}) };
        let containers = self.engine.client.list("containers", &json!({}))?;
        let images = self.candidates("images", filters)?;
        // An untagged parent goes only with its child.
        let parents: HashSet<_> = images.iter().map(|image| text(&image["ParentId"])).collect();
        let used: HashSet<_> = containers.iter().map(|each| text(&each["ImageID"])).collect();
        let name_if_lost = |image: &Value| {
            let id = text(&image["Id"]);
            let tag = items(&image["RepoTags"]).iter().map(text).find(|tag| !tag.starts_with('<'));
            let is_safe = used.contains(id)
                || self.engine.images.is_own(id)
                || self.engine.helpers.is_image(id)
                || tag.is_none() && parents.contains(id);
            (!is_safe).then(|| tag.unwrap_or(id).to_owned())
        };
        Ok(images.iter().filter_map(name_if_lost).collect())
    }
}
