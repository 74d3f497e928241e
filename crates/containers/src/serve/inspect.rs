//! Lists and inspects. The run's containers look as they were asked for, and others' hide their secrets.

use serde_json::{Value, json};

use super::exchange::Exchange;
use super::masks::mask;
use crate::decode::json::{items, object_at, push, text};
use crate::engine::{Container, Ports};
use crate::failure::Result;

impl Exchange<'_, '_> {
    pub fn inspect(&mut self) -> Result<()> {
        self.permit(self.request.path())?;
        // A stream has no end to wait for.
        self.request.query.0.retain(|(key, _)| key != "stream");
        let mut reply = self.call()?;
        if reply.is_success() {
            let mut value = reply.json();
            match &mut value {
                Value::Array(list) => {
                    list.retain(|item| !self.engine.is_helper(item));
                    list.iter_mut().for_each(|item| self.prepare(item));
                }
                one => self.prepare(one),
            }
            reply.body = format!("{value}\n").into_bytes();
        }
        self.respond(reply)
    }

    /// An event has the labels of its container, and the arguments of each command run in it.
    pub fn events(&mut self) -> Result<()> {
        self.permit(self.request.path())?;
        let response = self.send()?;
        let engine = self.engine;
        self.relay_lines(response, &|line| {
            // In one of the engine's formats, a control character starts each line.
            let (start, json) = line.split_at(line.find('{').unwrap_or(0));
            let Ok(mut event) = serde_json::from_str::<Value>(json) else {
                return engine.host.redact(line);
            };
            if engine.own_container(text(&event["Actor"]["ID"])).is_none() {
                mask(&mut event, &|text| engine.host.redact(text));
            }
            format!("{start}{event}")
        })
    }

    fn prepare(&self, item: &mut Value) {
        let Some(container) = self.engine.own_container(text(&item["Id"])) else {
            if !self.engine.has_made(item) {
                mask(item, &|text| self.engine.host.redact(text));
            }
            return;
        };
        if self.request.is_libpod() {
            return;
        }
        if !item["Config"].is_object() {
            return add_listed_ports(item, &container);
        }
        if let Ports::Forwarded(bindings) = &container.ports {
            object_at(item, "HostConfig")["PortBindings"] = bindings.clone();
        }
        let settings = object_at(item, "NetworkSettings");
        for (port, bindings) in container.forwarded.lock().as_object().into_iter().flatten() {
            object_at(settings, "Ports")[port] = bindings.clone();
        }
        let default = settings["Networks"][self.engine.default_network()].clone();
        if default.is_object() && settings["Networks"].get("bridge").is_none() {
            settings["IPAddress"] = default["IPAddress"].clone();
            settings["Networks"]["bridge"] = default;
            if let Some(networks) = settings["Networks"].as_object_mut() {
                networks.remove(&self.engine.default_network());
            }
            object_at(item, "HostConfig")["NetworkMode"] = "bridge".into();
        }
    }
}

fn add_listed_ports(item: &mut Value, container: &Container) {
    for (port, bindings) in container.forwarded.lock().as_object().into_iter().flatten() {
        let (private, protocol) = port.split_once('/').unwrap_or((port, "tcp"));
        let private = private.parse::<u16>().ok();
        if let Value::Array(listed) = &mut item["Ports"] {
            listed.retain(|other| {
                other["PrivatePort"] != json!(private) || other["Type"] != protocol
            });
        }
        for binding in items(bindings) {
            let public = text(&binding["HostPort"]).parse::<u16>().ok();
            let entry = json!({"IP": binding["HostIp"], "PrivatePort": private, "PublicPort": public, "Type": protocol});
            push(item, "Ports", entry);
        }
    }
}
