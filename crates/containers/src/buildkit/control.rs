//! Judges what a client asks of BuildKit.

use std::sync::Arc;

use hyper::HeaderMap;
use reins_model::{Grant, Verdict};

use super::grpc::{Filter, Outcome, Treatment};
use super::solve::Service;
use crate::authorizer::{Authorizer, Need, Operation};
use crate::decode::dockerfile::HARMLESS;
use crate::failure::{Failure, Result};
use crate::offline::{Reach, watch_for_missing_network};

const STATUS: &str = "/moby.buildkit.v1.Control/Status";
const PRUNE: &str = "/moby.buildkit.v1.Control/Prune";

pub struct Control(pub Arc<dyn Authorizer>);

impl Control {
    fn permit(&self, verb: &'static str, object: &str, needs: Vec<Need>) -> Result<()> {
        let operation = Operation { verb, object: object.into(), needs, ..Operation::default() };
        self.0.permit(&operation).map_err(Failure::Refused)
    }
}

impl Filter for Control {
    fn call(&self, method: &str, _: &HeaderMap) -> Result<Treatment> {
        if Service::of_method(method).is_some() {
            return Ok(Treatment::ReadRequest);
        }
        if method == STATUS && self.0.rule_for(&Grant::Network) != Some(Verdict::Allow) {
            let authorizer = self.0.clone();
            return Ok(Treatment::FilterReplies(Box::new(move |message| {
                watch_for_missing_network(&*authorizer, "a build", &message);
                Ok(vec![message])
            })));
        }
        if method == PRUNE {
            self.permit("prune", "the build cache", vec![Need::others("cache", "build-cache")])?;
        } else if !HARMLESS.has("method", method) {
            self.permit("send", method, vec![Need::unknown(method)])?;
        }
        Ok(Treatment::Pass)
    }

    fn request(&self, method: &str, message: Vec<u8>) -> Result<Outcome> {
        let service = Service::of_method(method).ok_or_else(|| Failure::invalid(method))?;
        let mut needs = service.needs(&message)?;
        let reach = Reach::of(&*self.0, &mut needs);
        // Only the request to the control service can bring the entitlement for this.
        let is_on_host = service.asks_for_host_network(&message)?;
        if service == Service::Control || !needs.is_empty() {
            self.permit("build", "an image", needs)?;
        }
        if reach == Reach::Network || is_on_host {
            return Ok(Outcome::Send(message));
        }
        Ok(Outcome::Send(service.without_network(&message)))
    }
}
