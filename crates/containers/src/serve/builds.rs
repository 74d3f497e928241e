//! Builds, whose steps have no network unless the run has it.

use std::io::BufReader;

use reins_model::Grant;
use serde_json::{Map, Value};

use super::exchange::{Exchange, Response};
use crate::authorizer::{Need, Operation};
use crate::buildkit::solve::{need_of_exporter, need_of_option};
use crate::buildkit::{self, Control, Session};
use crate::decode::json::{field, text};
use crate::decode::{Handler, context};
use crate::engine::Kind;
use crate::failure::{Failure, Result};
use crate::offline::{Reach, watch_for_missing_network};

const BUFFER_BYTES: usize = 64 << 10;

impl Exchange<'_, '_> {
    pub fn build(&mut self) -> Result<()> {
        self.judge_build_parameters()?;
        let reach = Reach::of(&**self.authorizer, &mut self.request.needs);
        let object = match self.request.query.get("t") {
            "" => "an image".to_owned(),
            tag => format!("image {tag}"),
        };
        self.permit(object.clone())?;
        self.use_all_logins();
        // The container of a failed step would stay, and has no label.
        self.request.query.set("forcerm", "1");
        if reach == Reach::Network || self.request.query.get("networkmode") == "host" {
            return self.engine.images.adding(|| self.pass());
        }
        if self.engine.kind()? == Kind::Docker {
            self.request.query.set("networkmode", "none");
        } else {
            self.request.query.set("networkmode", "NetworkDisabled");
            self.request.query.set("nsoptions", r#"[{"Name":"network"}]"#);
        }
        self.engine.images.adding(|| self.build_without_network(&object))
    }

    fn judge_build_parameters(&mut self) -> Result<()> {
        let query = self.request.query.clone();
        match query.get("networkmode") {
            "" | "default" | "bridge" | "none" => {}
            "host" => {
                self.need(Need::new(Grant::HostNetwork, "the build joins the host's network"))
            }
            other => self.need(Need::unknown(format!("networkmode={other}"))),
        }
        if !context::is_in_context(query.get("dockerfile")) {
            self.need(Need::unknown(format!("dockerfile={}", query.get("dockerfile"))));
        }
        if !matches!(query.get("remote"), "" | "client-session") {
            let cause = format!("its context comes from {}", query.get("remote"));
            self.need(Need::new(Grant::Network, cause));
        }
        for (name, value) in parsed::<Map<_, _>>(query.get("buildargs"))? {
            self.request.needs.extend(need_of_option(&format!("build-arg:{name}"), text(&value)));
        }
        let mut outputs = Vec::new();
        for output in parsed::<Vec<Value>>(query.get("outputs"))? {
            let kind: String = field(&output, "Type")?;
            let options: std::collections::BTreeMap<String, String> = field(&output, "Attrs")?;
            outputs.push(serde_json::json!({"Type": kind, "Attrs": options}));
            self.request.needs.extend(need_of_exporter(&kind, &Vec::from_iter(options)));
        }
        if !query.get("outputs").is_empty() {
            self.request.query.set("outputs", &Value::from(outputs).to_string());
        }
        Ok(())
    }

    fn build_without_network(&mut self, object: &str) -> Result<()> {
        let authorizer = &**self.authorizer;
        let permit = |need| {
            let object = object.to_owned();
            let build =
                Operation { verb: "build", object, needs: vec![need], ..Operation::default() };
            authorizer.permit(&build).map_err(Failure::Refused)
        };
        let dockerfile = self.request.query.get("dockerfile").to_owned();
        let response = self.send_with(|from, to| {
            context::copy(BufReader::with_capacity(BUFFER_BYTES, from), to, &dockerfile, &permit)
        })?;
        self.relay(response, &mut |output| watch_for_missing_network(authorizer, "a build", output))
    }

    /// Serves `/grpc` or `/session`.
    pub fn open_buildkit(&mut self) -> Result<()> {
        self.permit("a connection to BuildKit".into())?;
        let response = self.send()?;
        if response.head.status != 101 {
            return self.relay(response, &mut |_| {});
        }
        let Response { head, from } = response;
        self.has_responded = true;
        head.write(self.client())?;
        let client = (self.incoming.buffer().to_vec(), self.client().try_clone()?);
        let engine = (from.buffer().to_vec(), from.into_inner().socket);
        let authorizer = self.authorizer.clone();
        if self.request.route.handler == Handler::BuildSession {
            let session = Session { authorizer, host: self.engine.host.clone() };
            return Ok(buildkit::proxy(engine, client, session)?);
        }
        self.engine.images.adding(|| Ok(buildkit::proxy(client, engine, Control(authorizer))?))
    }
}

/// A parameter that holds JSON.
fn parsed<T: serde::de::DeserializeOwned + Default>(text: &str) -> Result<T> {
    if text.is_empty() {
        return Ok(T::default());
    }
    Ok(serde_json::from_str::<Option<T>>(text).map_err(Failure::invalid)?.unwrap_or_default())
}
