//! Watches what the engine fetches from the client during a build.

use std::collections::HashMap;
use std::sync::Arc;

use hyper::HeaderMap;

use super::grpc::{Filter, Outcome, Treatment};
use super::protobuf::{encode_pair, fields, last, last_text};
use crate::authorizer::{Authorizer, Operation};
use crate::decode::dockerfile;
use crate::failure::{Failure, Result};
use crate::host::Host;

const CREDENTIALS: &str = "/moby.filesync.v1.Auth/Credentials";
const SEND_FILES: &str = "/moby.filesync.v1.FileSync/DiffCopy";
/// The fields of a packet of files, and the kind that carries content.
const KIND: u64 = 1;
const FILE: u64 = 3;
const DATA: u64 = 4;
const CONTENT: u64 = 2;
const MAX_HELD_BYTES: usize = 4 << 20;

pub struct Session {
    pub authorizer: Arc<dyn Authorizer>,
    pub host: Arc<dyn Host>,
}

impl Filter for Session {
    fn call(&self, method: &str, headers: &HeaderMap) -> Result<Treatment> {
        if method == CREDENTIALS {
            return Ok(Treatment::ReadRequest);
        }
        if !method.starts_with("/moby.filesync.v1.FileSync/")
            || headers.get("dir-name").is_none_or(|name| name != "dockerfile")
        {
            return Ok(Treatment::Pass);
        }
        if method != SEND_FILES {
            return Err(Failure::invalid("the Dockerfile is sent in a way that is not known"));
        }
        let authorizer = self.authorizer.clone();
        let mut files = Dockerfiles { authorizer, held: HashMap::new(), held_bytes: 0 };
        Ok(Treatment::FilterReplies(Box::new(move |packet| files.filter(packet))))
    }

    /// The client has only a placeholder for a login, so reins answers in its place.
    fn request(&self, _: &str, message: Vec<u8>) -> Result<Outcome> {
        Ok(match self.host.login(&last_text(&fields(&message)?, 1)) {
            Some((user, password)) => Outcome::Reply(encode_pair(&user, &password)),
            None => Outcome::Send(message),
        })
    }
}

/// Holds each file back until all of it has been judged.
struct Dockerfiles {
    authorizer: Arc<dyn Authorizer>,
    /// By the file's number: its content so far, and the packets that had it.
    held: HashMap<u32, (Vec<u8>, Vec<Vec<u8>>)>,
    held_bytes: usize,
}

impl Dockerfiles {
    fn filter(&mut self, packet: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let fields = fields(&packet)?;
        // The engine reads both numbers as 32 bits.
        if u64::from(last(&fields, KIND).integer as u32) != CONTENT {
            return Ok(vec![packet]);
        }
        let file = last(&fields, FILE).integer as u32;
        let data = last(&fields, DATA).bytes.to_vec();
        self.held_bytes += packet.len();
        if self.held_bytes > MAX_HELD_BYTES {
            return Err(Failure::invalid("the Dockerfile has over 4 MiB"));
        }
        let (content, packets) = self.held.entry(file).or_default();
        content.extend_from_slice(&data);
        packets.push(packet);
        if !data.is_empty() {
            return Ok(Vec::new());
        }
        let (content, packets) = self.held.remove(&file).unwrap_or_default();
        if let Some(need) = dockerfile::need(&content) {
            let object = "an image".into();
            let build =
                Operation { verb: "build", object, needs: vec![need], ..Operation::default() };
            self.authorizer.permit(&build).map_err(Failure::Refused)?;
        }
        Ok(packets)
    }
}
