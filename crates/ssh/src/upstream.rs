//! Talks to the user's own agent.

use std::os::unix::net::UnixStream;

use reins_sys::LogError;

use crate::wire::{self, Reader};

pub const REQUEST_IDENTITIES: u8 = 11;
pub const IDENTITIES_ANSWER: u8 = 12;
pub struct Identity {
    pub public: Vec<u8>,
    pub name: String,
}

pub fn exchange(agent: &mut UnixStream, message: &[u8]) -> Option<Vec<u8>> {
    let reply = wire::write_message(agent, message).and_then(|()| wire::read_message(agent));
    reply.log_error("talk to the user's ssh agent")
}

pub fn identities_of(agent: &mut UnixStream) -> Vec<Identity> {
    let reply = exchange(agent, &[REQUEST_IDENTITIES]).unwrap_or_default();
    let [IDENTITIES_ANSWER, _, _, _, _, list @ ..] = &reply[..] else { return Vec::new() };
    let mut list = Reader(list);
    let mut identities = Vec::new();
    while let (Some(public), Some(name)) = (list.string(), list.string()) {
        identities
            .push(Identity { public: public.to_vec(), name: String::from_utf8_lossy(name).into() });
    }
    identities
}
