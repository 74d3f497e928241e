//! What is done to a container that exists.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::Value;

use super::exchange::Exchange;
use crate::authorizer::Need;
use crate::decode::json::text;
use crate::decode::{Handler, Query};
use crate::engine::{Container, Purpose, RUN_LABEL};
use crate::failure::Result;
use crate::offline::{Reach, watch_for_missing_network};

const MAX_EXECS: usize = 100_000;

/// The container that a name stands for.
pub struct Found {
    pub id: String,
    pub name: String,
    pub image: String,
    /// `None` if the run did not make it.
    pub own: Option<Arc<Container>>,
}

impl Found {
    pub fn phrase(&self) -> String {
        format!("container {} ({})", self.name, self.image)
    }
}

impl Exchange<'_, '_> {
    fn find_container(&self, name: &str) -> Result<Found> {
        if let Some(own) = self.engine.own_container(name) {
            let (id, name, image) = (own.id.clone(), own.name.clone(), own.image.clone());
            return Ok(Found { id, name, image, own: Some(own) });
        }
        let details = self.engine.client.inspect("containers", name)?;
        let id = text(&details["Id"]).to_owned();
        Ok(Found {
            name: text(&details["Name"]).trim_start_matches('/').to_owned(),
            image: text(&details["Config"]["Image"]).to_owned(),
            own: self.engine.own_container(&id),
            id,
        })
    }

    /// Finds a container that the request acts on, which needs a yes if it is someone else's.
    pub fn use_container(&mut self, name: &str) -> Result<Found> {
        let found = self.find_container(name)?;
        if found.own.is_none() {
            self.need(Need::others("container", &found.name));
        }
        Ok(found)
    }

    /// Judges a request whose path names a container. The engine gets its id, since a name can
    /// pass to another.
    pub fn permit_on_container(&mut self) -> Result<Option<Arc<Container>>> {
        let name = self.request.name.clone();
        let found = match self.request.route.handler {
            Handler::Wait => self.find_container(&name)?,
            _ => self.use_container(&name)?,
        };
        self.input["name"] = found.name.as_str().into();
        self.permit(found.phrase())?;
        self.request.name = found.id;
        Ok(found.own)
    }

    pub fn start(&mut self) -> Result<()> {
        let own = self.permit_on_container()?;
        self.start_permitted(own)
    }

    fn start_permitted(&mut self, own: Option<Arc<Container>>) -> Result<()> {
        let engine = self.engine;
        let reply = match own {
            Some(container) => engine.start(&container, || self.call())?,
            None => self.call()?,
        };
        self.respond(reply)
    }

    pub fn restart(&mut self) -> Result<()> {
        let own = self.permit_on_container()?;
        self.engine.waits.give_up(&self.request.name);
        // While binds are mounted the run can rename nothing, so the slow half is done before.
        if let Some(container) =
            own.as_ref().filter(|own| !own.binds.is_empty() && !own.removes_itself)
        {
            container.status.lock().is_stopped_by_request = true;
            let stop = format!("/containers/{}/stop", container.id);
            self.engine.client.post(&self.request.query.after(&stop))?;
            self.engine.settle(container);
        }
        self.start_permitted(own)
    }

    pub fn stop(&mut self) -> Result<()> {
        let own = self.permit_on_container()?;
        if let Some(container) = &own {
            self.engine.waits.give_up(&container.id);
            container.status.lock().is_stopped_by_request = true;
        }
        let reply = self.call()?;
        self.settle(own.as_deref());
        self.respond(reply)
    }

    /// The client learns that the container has stopped only once its changes are journalled.
    pub fn wait(&mut self) -> Result<()> {
        let mut own = self.permit_on_container()?;
        let engine = self.engine;
        // Even `docker run -d` sends this before the start, and then leaves.
        let running = own.as_deref().filter(|container| container.is_sharing.load(SeqCst));
        let _waiting = running.and_then(|container| engine.begin_wait(container));
        let response = self.send()?;
        self.relay(response, &mut |_| {
            if let Some(container) = own.take() {
                engine.settle(&container);
            }
        })
    }

    pub fn update(&mut self) -> Result<()> {
        let own = self.permit_on_container()?;
        let policy = &mut self.request.body["RestartPolicy"];
        if let Some(container) = own.filter(|own| own.is_followed()) {
            let policy = policy.take();
            if !text(&policy["Name"]).is_empty() {
                container.status.lock().restart_policy = policy;
            }
        }
        self.pass()
    }

    pub fn output(&mut self) -> Result<()> {
        let own = self.permit_on_container()?;
        let engine = self.engine;
        let attached = own.as_deref().filter(|_| self.request.method == "POST");
        let waiting = attached.and_then(|container| engine.begin_wait(container));
        let outcome = self.pass_output(own.as_deref());
        if waiting.is_some() {
            self.settle(attached);
        }
        outcome
    }

    fn pass_output(&mut self, own: Option<&Container>) -> Result<()> {
        let response = self.send()?;
        let authorizer = &**self.authorizer;
        let offline = own.filter(|container| container.reach == Reach::Run);
        let subject = offline.map(|container| format!("container {}", container.name));
        self.relay(response, &mut |output| {
            if let Some(subject) = &subject {
                watch_for_missing_network(authorizer, subject, output);
            }
        })
    }

    pub fn archive(&mut self) -> Result<()> {
        let Some(container) = self.permit_on_container()? else { return self.pass() };
        let engine = self.engine;
        let purpose = match self.request.method.as_str() {
            "HEAD" => Purpose::Stat,
            "PUT" => Purpose::Upload,
            _ => Purpose::Download,
        };
        let is_upload = purpose == Purpose::Upload;
        let _waiting = if is_upload { engine.begin_wait(&container) } else { None };
        let response = engine.copy(&container, purpose, || self.send());
        if is_upload {
            engine.begin_volume_use(&container);
            engine.settle(&container);
            return self.relay(response?, &mut |_| {});
        }
        let outcome = response.and_then(|response| self.relay(response, &mut |_| {}));
        engine.settle(&container);
        outcome
    }

    pub fn commit(&mut self) -> Result<()> {
        let name = self.request.query.get("container").to_owned();
        let found = self.use_container(&name)?;
        self.permit(found.phrase())?;
        self.request.query.set("container", &found.id);
        // Otherwise a container that someone makes from the image would go when the run does.
        self.request
            .query
            .0
            .extend(Query::of(&[("changes", &format!("LABEL {RUN_LABEL}=\"\""))]).0);
        if self.request.body.as_object().is_some_and(|fields| fields.is_empty()) {
            self.request.body = Value::Null;
        }
        self.engine.images.adding(|| self.pass())
    }

    pub fn create_exec(&mut self) -> Result<()> {
        if let Some(container) = self.permit_on_container()? {
            self.engine.check_masks(&container)?;
        }
        let reply = self.call()?;
        let mut execs = self.engine.execs.lock();
        if execs.len() >= MAX_EXECS {
            execs.clear();
        }
        execs.insert(text(&reply.json()["Id"]).to_owned(), self.request.name.clone());
        drop(execs);
        self.respond(reply)
    }

    pub fn use_exec(&mut self) -> Result<()> {
        let known = self.engine.execs.lock().get(&self.request.name).cloned();
        let found = match known {
            Some(id) => self.find_container(&id)?,
            None => {
                let exec = self.engine.client.get(&format!("/exec/{}/json", self.request.name))?;
                self.use_container(text(&exec["ContainerID"]))?
            }
        };
        self.permit(found.phrase())?;
        if self.request.route.handler != Handler::StartExec {
            return self.pass();
        }
        let engine = self.engine;
        engine.host.catch_up();
        let _waiting = found.own.as_deref().and_then(|container| engine.begin_wait(container));
        let outcome = self.pass_output(found.own.as_deref());
        self.settle(found.own.as_deref());
        outcome
    }

    fn settle(&self, own: Option<&Container>) {
        if let Some(container) = own {
            self.engine.settle(container);
        }
    }
}
