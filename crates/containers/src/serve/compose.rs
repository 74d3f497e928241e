//! Where a run's containers meet a Compose project that the user runs too.

use reins_model::Grant;
use serde_json::Value;

use super::exchange::Exchange;
use crate::authorizer::Need;
use crate::decode::json::{items, text};
use crate::failure::Result;

const PROJECT: &str = "com.docker.compose.project";
const REPLACES: &str = "com.docker.compose.replace";
/// These tell one container of a project from the others.
const IDENTITY: [&str; 3] = [
    "com.docker.compose.service",
    "com.docker.compose.container-number",
    "com.docker.compose.oneoff",
];

impl Exchange<'_, '_> {
    /// Compose creates a container before it stops and removes the one that it replaces. So this
    /// is the question that must say what is at stake.
    pub fn judge_replacement(&mut self) -> Result<()> {
        let labels = &self.request.body["Labels"];
        if labels[REPLACES].is_null() {
            return Ok(());
        }
        let mut replaced =
            self.engine.client.labelled("containers", PROJECT, text(&labels[PROJECT]))?;
        replaced.retain(|other| {
            IDENTITY.iter().all(|label| other["Labels"][label] == labels[label])
                && self.engine.own_container(text(&other["Id"])).is_none()
        });
        for other in replaced {
            let name = text(&other["Names"][0]).trim_start_matches('/');
            let difference = match self.masked_variables().next() {
                Some(variable) => format!(", has a placeholder for {variable},"),
                None => String::new(),
            };
            let cause = format!(
                "it replaces your container {name}{difference} and is removed when the run ends"
            );
            self.need(Need::new(Grant::Others(name.to_owned()), cause));
        }
        Ok(())
    }

    /// A database takes its password when it fills the volume that its image declares. `details`
    /// are those of the container that has just been created.
    pub fn report_masked_password(&self, details: &Value) {
        let is_password = |name: &&str| name.to_ascii_uppercase().contains("PASS");
        let Some(variable) = self.masked_variables().find(is_password) else { return };
        let Ok(image) = self.engine.client.inspect("images", text(&details["Image"])) else {
            return;
        };
        for mount in items(&details["Mounts"]) {
            let name = text(&mount["Name"]);
            let is_declared = image["Config"]["Volumes"][text(&mount["Destination"])].is_object();
            let is_new = || {
                let volume = self.engine.client.inspect("volumes", name);
                volume.is_ok_and(|volume| self.engine.has_made(&volume))
            };
            let is_named = !name.is_empty() && !self.engine.anonymous_volumes.lock().contains(name);
            if is_declared && is_named && is_new() {
                self.engine.host.report_masked_password(variable, name);
            }
        }
    }

    /// The names of the request's variables that hold a placeholder.
    fn masked_variables(&self) -> impl Iterator<Item = &str> {
        let entries = items(&self.request.body["Env"]).iter();
        let variables = entries.filter_map(|entry| text(entry).split_once('='));
        variables.filter(|(_, value)| self.engine.host.is_placeholder(value)).map(|(name, _)| name)
    }
}
