//! Keeps a container's published ports on loopback.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::{Map, Value, json};

use super::exchange::Exchange;
use super::networks::{NetworkPlan, Place};
use crate::decode::json::{field, text};
use crate::engine::Ports;
use crate::failure::Result;
use crate::offline::Reach;

/// By the container's port, such as `80/tcp`.
type Bindings = BTreeMap<String, Option<Vec<Value>>>;

impl Exchange<'_, '_> {
    /// Also returns the ports that are private to the run.
    pub fn plan_ports(
        &self,
        host: &mut Value,
        image: &str,
        network: &NetworkPlan,
    ) -> Result<(Ports, Vec<(String, u16)>)> {
        let mut requested: Bindings = field(host, "PortBindings")?;
        requested.retain(|_, bindings| bindings.as_ref().is_some_and(|list| !list.is_empty()));
        // The engine would publish these on every address.
        if field(host, "PublishAllPorts")? {
            let image = self.engine.client.inspect("images", image)?;
            let exposed = [&image["Config"]["ExposedPorts"], &self.request.body["ExposedPorts"]];
            for (port, _) in exposed.into_iter().filter_map(Value::as_object).flatten() {
                requested.entry(port.clone()).or_insert(Some(vec![json!({})]));
            }
        }
        let has_any = !requested.is_empty();
        let mut published = Map::new();
        let mut private = Vec::new();
        for (port, bindings) in requested {
            let port = if port.contains('/') { port } else { port + "/tcp" };
            let mut bindings =
                Vec::from_iter(bindings.iter().flatten().map(|each| self.kept_local(each)));
            if port.ends_with("/tcp") && self.engine.host.has_private_ports() {
                private.extend(
                    bindings.iter_mut().filter_map(take_port).map(|asked| (port.clone(), asked)),
                );
            }
            bindings.dedup();
            published.insert(port, bindings.into());
        }
        host["PortBindings"] = published.into();
        host["PublishAllPorts"] = false.into();
        let ports = match network.reach {
            _ if !has_any || network.place == Place::Nowhere => Ports::None,
            Reach::Network => Ports::Direct,
            Reach::Run => Ports::Forwarded(host["PortBindings"].take()),
        };
        Ok((ports, private))
    }

    /// On loopback, unless a `listen` rule lets other machines reach the port.
    fn kept_local(&self, binding: &Value) -> Value {
        let port = match &binding["HostPort"] {
            Value::Number(port) => port.to_string(),
            port => text(port).to_owned(),
        };
        let address = text(&binding["HostIp"]);
        let is_allowed = address.parse().is_ok_and(|address: IpAddr| address.is_loopback())
            || port.parse().is_ok_and(|port| port != 0 && self.authorizer.publishes(port));
        json!({"HostIp": if is_allowed { address } else { "127.0.0.1" }, "HostPort": port})
    }
}

/// Leaves the choice of the port to the engine, and returns the one that was asked for.
fn take_port(binding: &mut Value) -> Option<u16> {
    let asked = text(&binding["HostPort"]).parse().ok().filter(|port| *port != 0)?;
    binding["HostPort"] = "".into();
    Some(asked)
}
