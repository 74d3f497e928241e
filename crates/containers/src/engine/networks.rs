//! The networks that lead only to the run's containers.

use serde_json::{Value, json};

use super::kind::Kind;
use super::state::Engine;
use crate::decode::json::{object_at, text};
use crate::failure::{Result, optional};

/// On a network that is internal only because the run did not have the network then.
const CLOSED_LABEL: &str = "reins.closed";
/// An internal network still leads to the host, unless the host has no address on it.
const NO_HOST_ADDRESS: &str = "com.docker.network.bridge.inhibit_ipv4";

impl Engine {
    /// Changes a request for a network so that nothing beyond its containers can be reached.
    pub(crate) fn close_network(&self, request: &mut Value) -> Result<()> {
        if request["Internal"] != true {
            object_at(request, "Labels")[CLOSED_LABEL] = "true".into();
        }
        request["Internal"] = true.into();
        request["EnableIPv6"] = false.into();
        if let Some(Value::Array(pools)) = request.pointer_mut("/IPAM/Config") {
            pools.retain(|pool| !text(&pool["Subnet"]).contains(':'));
        }
        if self.kind()? == Kind::Docker {
            object_at(request, "Options")[NO_HOST_ADDRESS] = "true".into();
        }
        Ok(())
    }

    pub(crate) fn was_closed(&self, details: &Value) -> bool {
        details["Labels"][CLOSED_LABEL] == "true" && self.has_made(details)
    }

    /// The name of what stands in for the engine's default network.
    pub(crate) fn default_network(&self) -> String {
        format!("reins-{}", self.run)
    }

    pub(crate) fn find_default_network(&self) -> Result<Option<Value>> {
        optional(self.client.inspect("networks", &self.default_network()))
    }

    pub(crate) fn create_default_network(&self) -> Result<()> {
        let _one_at_a_time = self.default_network.lock();
        if self.find_default_network()?.is_some() {
            return Ok(());
        }
        let mut request = json!({"Name": self.default_network(), "Driver": "bridge"});
        self.label(&mut request);
        self.close_network(&mut request)?;
        if self.kind()? == Kind::Docker {
            return self.client.post_json("/networks/create", &request).map(drop);
        }
        // Podman gives the host an address on a network only to serve names there.
        let request = json!({
            "name": request["Name"], "labels": request["Labels"], "internal": true, "dns_enabled": false,
        });
        self.client.post_json("/v4.0.0/libpod/networks/create", &request).map(drop)
    }
}
