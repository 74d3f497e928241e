//! Creates a container that gets no more than the run has.

use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use reins_model::Grant;
use serde_json::Value;

use super::exchange::Exchange;
use super::mounts::{MountPlan, resolved};
use super::networks::NetworkPlan;
use crate::authorizer::Need;
use crate::decode::json::{field, items, object_at, push, text};
use crate::engine::{Container, Ports};
use crate::failure::Result;
use crate::offline::Reach;

impl Exchange<'_, '_> {
    pub fn create_container(&mut self) -> Result<()> {
        let mut host = object_at(&mut self.request.body, "HostConfig").take();
        let image: String = field(&self.request.body, "Image")?;
        self.judge_replacement()?;
        self.judge_other_containers(&mut host)?;
        self.judge_devices(&mut host)?;
        let mut mounts = self.plan_mounts(&mut host)?;
        let network = self.plan_networks(&mut host)?;
        // A client pulls a missing image and tries again, which must not bring a second question.
        if !self.request.needs.is_empty() {
            self.engine.client.inspect("images", &image)?;
        }
        let name = self.request.query.get("name").to_owned();
        self.input["name"] = name.as_str().into();
        self.permit(match name.as_str() {
            "" => format!("a container ({image})"),
            _ => format!("container {name} ({image})"),
        })?;

        let engine = self.engine;
        let live = engine.while_live()?;
        self.resolve_targets(&mut mounts, &image)?;
        self.apply_mounts(&mut mounts, &mut host)?;
        let (ports, private_ports) = self.plan_ports(&mut host, &image, &network)?;
        self.apply_networks(&network, &ports, &mut host)?;
        let mut restart_policy = Value::Null;
        if !mounts.binds.is_empty() || !matches!(ports, Ports::None) {
            restart_policy = host["RestartPolicy"].take();
        }
        if !mounts.binds.is_empty() {
            // The run could open a device file that the container has made.
            drop_capability(&mut host, "MKNOD");
        }
        if network.reach == Reach::Run {
            // With packets of its own making, it could reach the host without an address.
            drop_capability(&mut host, "NET_RAW");
        }
        self.request.body["HostConfig"] = host;
        engine.label(&mut self.request.body);
        let reply = self.call()?;
        if reply.is_success() {
            let mut container =
                self.describe(text(&reply.json()["Id"]), mounts, &network, ports)?;
            container.private_ports = private_ports;
            container.status.get_mut().restart_policy = restart_policy;
            let id = container.id.clone();
            engine.add_container(container);
            self.join_outer_network(&network, &id)?;
        }
        drop(live);
        self.respond(reply)
    }

    /// Judges the containers whose processes or memory it shares, or that it links to.
    fn judge_other_containers(&mut self, host: &mut Value) -> Result<()> {
        for mode in ["PidMode", "IpcMode"] {
            if let Some(name) = field::<String>(host, mode)?.strip_prefix("container:") {
                host[mode] = format!("container:{}", self.use_container(name)?.id).into();
            }
        }
        for link in field::<Vec<String>>(host, "Links")? {
            self.use_container(link.split(':').next().unwrap_or_default())?;
        }
        Ok(())
    }

    fn judge_devices(&mut self, host: &mut Value) -> Result<()> {
        let mut devices = Vec::new();
        for device in field::<Vec<Value>>(host, "Devices")? {
            let path = resolved(field::<String>(&device, "PathOnHost")?.as_ref());
            devices.push(serde_json::json!({
                "PathOnHost": path.to_string_lossy(),
                "PathInContainer": device["PathInContainer"],
                "CgroupPermissions": device["CgroupPermissions"],
            }));
            let cause = format!("it gets the device {}", path.display());
            self.need(Need::new(Grant::Device(path), cause));
        }
        host["Devices"] = devices.into();
        Ok(())
    }

    fn describe(
        &self,
        id: &str,
        mounts: MountPlan,
        network: &NetworkPlan,
        ports: Ports,
    ) -> Result<Container> {
        let details = self.engine.client.inspect("containers", id)?;
        let name_of = |volume: &Value| text(&volume["Name"]).to_owned();
        let volumes = items(&details["Mounts"]).iter().filter(|mount| mount["Type"] == "volume");
        let names = volumes.clone().map(name_of);
        let mut anonymous = self.engine.anonymous_volumes.lock();
        anonymous.extend(names.clone().filter(|name| !mounts.volume_names.contains(name)));
        let writable = volumes.filter(|volume| volume["RW"] == true).map(name_of);
        let lasting_volumes = writable.filter(|name| !anonymous.contains(name)).collect();
        drop(anonymous);
        self.report_masked_password(&details);
        Ok(Container {
            id: id.to_owned(),
            name: text(&details["Name"]).trim_start_matches('/').to_owned(),
            image: text(&self.request.body["Image"]).to_owned(),
            platform: self.request.query.get("platform").to_owned(),
            reach: network.reach,
            binds: mounts.binds,
            volumes: names.collect(),
            lasting_volumes,
            ports,
            private_ports: Vec::new(),
            removes_itself: details["HostConfig"]["AutoRemove"] == true,
            is_sharing: AtomicBool::new(false),
            has_been_mounted: AtomicBool::new(false),
            may_have_written: AtomicBool::new(false),
            masked: Mutex::default(),
            forwarded: Mutex::default(),
            status: Mutex::default(),
        })
    }
}

/// Unless a person has allowed it under `CapAdd`.
fn drop_capability(host: &mut Value, name: &str) {
    let has =
        |list: &str, name: &str| items(&host[list]).iter().any(|item| text(item).ends_with(name));
    if !has("CapAdd", name) && !has("CapAdd", "ALL") && !has("CapDrop", "ALL") {
        push(host, "CapDrop", name);
    }
}
