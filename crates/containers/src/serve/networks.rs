//! Which networks a container joins.

use ipnet::Ipv4Net;
use reins_model::Grant;
use serde_json::{Map, Value, json};

use super::exchange::Exchange;
use crate::authorizer::Need;
use crate::decode::json::{field, is_unset, items, object_at, push, text};
use crate::engine::{Kind, Ports};
use crate::failure::{Failure, Result};
use crate::offline::Reach;

/// The names of the engine's default network.
const DEFAULT_NAMES: [&str; 4] = ["", "default", "bridge", "podman"];

pub struct NetworkPlan {
    pub reach: Reach,
    pub place: Place,
    /// Whether one of its networks is closed only because the run did not have the network then.
    is_on_closed_network: bool,
}

/// Where a container's own network interface is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// On what stands in for the engine's default network.
    RunsDefault,
    /// On a network that exists.
    Named,
    /// It has none, or has the host's or another container's.
    Nowhere,
}

/// A network that a request names.
struct Joined {
    /// What the engine is to be told.
    name: String,
    place: Place,
    is_closed: bool,
}

impl Exchange<'_, '_> {
    pub fn plan_networks(&mut self, host: &mut Value) -> Result<NetworkPlan> {
        let has_network = Reach::of(&**self.authorizer, &mut Vec::new()) == Reach::Network;
        let first = self.join(&field::<String>(host, "NetworkMode")?, has_network)?;
        host["NetworkMode"] = first.name.into();
        let mut is_on_closed_network = first.is_closed;
        let networking = object_at(&mut self.request.body, "NetworkingConfig");
        let requested: Map<_, _> = field(networking, "EndpointsConfig")?;
        let mut endpoints = Map::new();
        for (name, settings) in requested {
            let joined = self.join(&name, has_network)?;
            is_on_closed_network |= joined.is_closed;
            endpoints.insert(joined.name, settings);
        }
        self.request.body["NetworkingConfig"]["EndpointsConfig"] = endpoints.into();
        let mut reach = Reach::Run;
        if host["NetworkMode"] == "host" {
            reach = Reach::Network;
        } else if host["NetworkMode"] != "none" {
            reach = Reach::of(&**self.authorizer, &mut self.request.needs);
        }
        Ok(NetworkPlan { reach, place: first.place, is_on_closed_network })
    }

    /// Judges joining the network that `name` stands for.
    fn join(&mut self, name: &str, has_network: bool) -> Result<Joined> {
        let joined = |name: &str, place| Joined { name: name.to_owned(), place, is_closed: false };
        if DEFAULT_NAMES.contains(&name) || name == self.engine.default_network() {
            if has_network && self.engine.find_default_network()?.is_none() {
                return Ok(joined(name, Place::Named));
            }
            let name = self.engine.default_network();
            return Ok(Joined { name, place: Place::RunsDefault, is_closed: true });
        }
        match name.split_once(':') {
            None if name == "none" => Ok(joined(name, Place::Nowhere)),
            None if name == "host" => {
                self.need(Need::new(Grant::HostNetwork, "it joins the host's network"));
                Ok(joined(name, Place::Nowhere))
            }
            None => self.join_existing(name),
            Some(("container", other)) => {
                Ok(joined(&format!("container:{}", self.use_container(other)?.id), Place::Nowhere))
            }
            Some(_) => {
                self.need(Need::new(Grant::Privileged, format!("it sets NetworkMode to {name}")));
                Ok(joined(name, Place::Nowhere))
            }
        }
    }

    fn join_existing(&mut self, given: &str) -> Result<Joined> {
        let details = self.engine.client.inspect("networks", given)?;
        let name = text(&details["Name"]);
        if details["Driver"] == "host" {
            self.need(Need::new(Grant::HostNetwork, "it joins the host's network"));
        } else if !self.engine.has_made(&details) {
            self.need(Need::others("network", name));
        }
        if details["Internal"] != true {
            self.need(Need::new(Grant::Network, format!("the network {name} leads outside")));
        }
        // Once it is removed, such a name could be taken for the start of another network's id.
        let could_be_an_id = given.bytes().all(|byte| byte.is_ascii_hexdigit());
        let name = if could_be_an_id { text(&details["Id"]) } else { given }.to_owned();
        Ok(Joined { name, place: Place::Named, is_closed: self.engine.was_closed(&details) })
    }

    pub fn apply_networks(
        &mut self,
        plan: &NetworkPlan,
        ports: &Ports,
        host: &mut Value,
    ) -> Result<()> {
        if plan.place == Place::RunsDefault && self.needs_no_network(plan, ports, host)? {
            self.leave_off_networks(host);
        } else if plan.is_on_closed_network && self.names_default_network(host) {
            self.engine.create_default_network()?;
        }
        if plan.reach == Reach::Run && plan.place != Place::Nowhere {
            // The engine would pass on, from the host, the names that no container has.
            host["Dns"] = json!(["127.0.0.1"]);
            host["DnsOptions"] = json!(["timeout:1"]);
        }
        Ok(())
    }

    fn names_default_network(&self, host: &Value) -> bool {
        let name = self.engine.default_network();
        host["NetworkMode"] == name.as_str()
            || self.request.body["NetworkingConfig"]["EndpointsConfig"].get(&name).is_some()
    }

    /// Whether it is one command, with nothing to reach and no name to be reached by. Joining a
    /// network would be a good part of its time.
    fn needs_no_network(&self, plan: &NetworkPlan, ports: &Ports, host: &Value) -> Result<bool> {
        let body = &self.request.body;
        let endpoints = body["NetworkingConfig"]["EndpointsConfig"].as_object();
        let is_one_command = host["AutoRemove"] == true
            && body["AttachStdout"] == true
            && self.request.query.get("name").is_empty();
        Ok(is_one_command
            && plan.reach == Reach::Run
            && matches!(ports, Ports::None)
            && endpoints.is_none_or(|endpoints| endpoints.len() <= 1)
            && is_unset(&body["MacAddress"])
            && self
                .engine
                .find_default_network()?
                .is_none_or(|network| network["Containers"] == json!({})))
    }

    fn leave_off_networks(&mut self, host: &mut Value) {
        let body = &mut self.request.body;
        host["NetworkMode"] = "none".into();
        body["NetworkingConfig"] = Value::Null;
        // Programs expect the machine's own name to have an address.
        if is_unset(&body["Hostname"]) {
            body["Hostname"] = self.engine.default_network().into();
        }
        push(host, "ExtraHosts", format!("{}:127.0.0.1", text(&body["Hostname"])));
    }

    /// Gives a new container the network, where its own networks were made without it.
    pub fn join_outer_network(&self, plan: &NetworkPlan, id: &str) -> Result<()> {
        if plan.reach == Reach::Network && plan.is_on_closed_network {
            self.engine.client.post_json("/networks/bridge/connect", &json!({"Container": id}))?;
        }
        Ok(())
    }

    pub fn create_network(&mut self) -> Result<()> {
        let name: String = field(&self.request.body, "Name")?;
        if name == self.engine.default_network() {
            return Err(Failure::Refused(format!("the name {name} is reins's own")));
        }
        if self.engine.kind()? == Kind::PodmanAsRoot {
            self.need(Need::new(
                Grant::Network,
                "a network of root's Podman leads to this machine",
            ));
        }
        if let Some(subnet) = subnet_with_host(&self.request.body) {
            self.need(Need::new(
                Grant::Network,
                format!("this machine has an address in {subnet}"),
            ));
        }
        let is_internal: bool = field(&self.request.body, "Internal")?;
        let is_open = !is_internal
            && Reach::of(&**self.authorizer, &mut self.request.needs) == Reach::Network;
        self.permit(format!("network {name}"))?;
        let engine = self.engine;
        let live = engine.while_live()?;
        engine.label(&mut self.request.body);
        if !is_open {
            engine.close_network(&mut self.request.body)?;
        }
        let reply = self.call()?;
        drop(live);
        self.respond(reply)
    }

    pub fn remove_network(&mut self) -> Result<()> {
        let details = self.engine.client.inspect("networks", &self.request.name)?;
        let name = text(&details["Name"]);
        if !self.engine.has_made(&details) {
            self.need(Need::others("network", name));
        }
        self.permit(format!("network {name}"))?;
        self.request.name = text(&details["Id"]).to_owned();
        self.pass()
    }

    /// Connects a container to a network, or disconnects it.
    pub fn connect(&mut self) -> Result<()> {
        let found = self.use_container(&field::<String>(&self.request.body, "Container")?)?;
        let has_network = found.own.as_ref().is_none_or(|own| own.reach == Reach::Network);
        let name = self.request.name.clone();
        let needs_of_container = self.request.needs.len();
        let joined = self.join(&name, has_network)?;
        let is_leaving = self.request.route.verb == "disconnect";
        if is_leaving {
            self.request.needs.truncate(needs_of_container);
        }
        self.permit(format!(
            "{} {} network {name}",
            found.phrase(),
            if is_leaving { "from" } else { "to" }
        ))?;
        if joined.place == Place::RunsDefault {
            let _live = self.engine.while_live()?;
            self.engine.create_default_network()?;
        }
        self.request.name = joined.name;
        self.request.body["Container"] = found.id.into();
        self.pass()
    }
}

/// The host answers for each of its addresses on any network, even one on which it has none.
fn subnet_with_host(request: &Value) -> Option<Ipv4Net> {
    let pools = items(&request["IPAM"]["Config"]).iter();
    let mut subnets = pools.filter_map(|pool| text(&pool["Subnet"]).parse::<Ipv4Net>().ok());
    subnets.find(|subnet| {
        let routes = std::fs::read_to_string("/proc/net/fib_trie").unwrap_or_default();
        let words = Vec::from_iter(routes.split_whitespace());
        let own = words.windows(4).filter(|entry| entry[1..] == ["/32", "host", "LOCAL"]);
        own.filter_map(|entry| entry[0].parse().ok())
            .any(|own: std::net::Ipv4Addr| subnet.contains(&own))
    })
}
