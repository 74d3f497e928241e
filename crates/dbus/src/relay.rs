//! Passes messages between one client and the bus.

use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use parking_lot::Mutex;
use reins_sys::LogError;

use crate::authentication;
use crate::keyring::{Filter, OwnItems};
use crate::message::Message;

/// Takes the description of a call, and may wait for a person. An error is the reason for a refusal.
type Approve<'a> = &'a (dyn Fn(&str) -> Result<(), String> + Sync);

struct Relay<'a> {
    to_client: Mutex<&'a UnixStream>,
    filter: Mutex<Filter<'a>>,
}

/// Serves a client until either side ends the connection.
pub fn serve(
    client: &UnixStream,
    bus: &UnixStream,
    items: &OwnItems,
    approve: Approve<'_>,
) -> io::Result<()> {
    let (mut from_client, mut from_bus) = (BufReader::new(client), BufReader::new(bus));
    let acceptance = authentication::log_in(&mut from_bus)?;
    authentication::accept(&mut from_client, &acceptance)?;
    let relay = Relay { to_client: Mutex::new(client), filter: Mutex::new(Filter::new(items)) };
    let end = |outcome: io::Result<()>| {
        outcome.log_error("relay D-Bus");
        for stream in [client, bus] {
            stream.shutdown(Shutdown::Both).log_error("end a D-Bus connection");
        }
    };
    std::thread::scope(|scope| {
        let replies = || end(relay.pass_replies(from_bus));
        std::thread::Builder::new().name("d-bus".into()).spawn_scoped(scope, replies)?;
        end(relay.pass_calls(from_client, bus, approve));
        Ok(())
    })
}

impl Relay<'_> {
    fn pass_calls(
        &self,
        mut from_client: BufReader<&UnixStream>,
        mut bus: &UnixStream,
        approve: Approve<'_>,
    ) -> io::Result<()> {
        loop {
            let call = Message::read(&mut from_client)?;
            match self.decide(&call, approve) {
                Ok(()) => {
                    self.filter.lock().note_sent(&call);
                    bus.write_all(&call.bytes)?;
                }
                Err(why) if call.wants_reply() => {
                    self.to_client.lock().write_all(&call.denial(&format!("reins: {why}")))?;
                }
                Err(_) => {}
            }
        }
    }

    fn decide(&self, call: &Message, approve: Approve<'_>) -> Result<(), String> {
        let filter = self.filter.lock();
        if filter.is_serial_in_use(call) {
            return Err(
                "an earlier call with this serial has no reply yet, or too many have none".into()
            );
        }
        if filter.is_harmless(call) {
            return Ok(());
        }
        let description = filter.describe(call);
        drop(filter);
        approve(&description)
    }

    fn pass_replies(&self, mut from_bus: BufReader<&UnixStream>) -> io::Result<()> {
        loop {
            let message = Message::read(&mut from_bus)?;
            if self.filter.lock().admits(&message) {
                self.to_client.lock().write_all(&message.bytes)?;
            }
        }
    }
}
