//! Carries out each kind of request.

mod builds;
mod compose;
mod containers;
mod create;
mod exchange;
mod images;
mod inspect;
mod logins;
mod masks;
mod mounts;
mod networks;
mod ports;
mod prune;
mod volumes;

use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use self::exchange::{Exchange, write_reply};
pub use self::logins::login_in;
use crate::authorizer::Authorizer;
use crate::decode::{Handler, Request};
use crate::engine::{Engine, Reply};
use crate::failure::{Failure, Result};
use crate::http::RequestHead;

const BUFFER_BYTES: usize = 64 << 10;

/// Serves the one request of a connection. `client` may also be a TCP socket.
pub fn serve(
    engine: &Arc<Engine>,
    authorizer: &Arc<dyn Authorizer>,
    client: &UnixStream,
) -> io::Result<()> {
    let mut incoming = BufReader::with_capacity(BUFFER_BYTES, client);
    let head = RequestHead::read(&mut incoming).map_err(Failure::from);
    let mut has_responded = false;
    let outcome = head.and_then(|head| Request::decode(head, &mut incoming)).and_then(|request| {
        let mut exchange = Exchange::new(engine, authorizer, request, &mut incoming);
        let outcome = exchange.carry_out();
        has_responded = exchange.has_responded;
        outcome
    });
    match outcome {
        Err(failure) if !has_responded => {
            let (status, body) = failure.response();
            write_reply(client, Reply::of_json(status, &body))?;
            // A client that is still sending would see its write fail, and not the reason.
            client.shutdown(Shutdown::Write)?;
            io::copy(&mut incoming, &mut io::sink()).map(drop)
        }
        outcome => {
            client.shutdown(Shutdown::Both)?;
            Ok(outcome?)
        }
    }
}

impl Exchange<'_, '_> {
    fn carry_out(&mut self) -> Result<()> {
        match self.request.route.handler {
            Handler::Read | Handler::Unknown => {
                self.permit(format!("{} {}", self.request.method, self.request.path()))?;
                self.pass()
            }
            Handler::Inspect => self.inspect(),
            Handler::Events => self.events(),
            Handler::CreateContainer => self.create_container(),
            Handler::Start => self.start(),
            Handler::Restart => self.restart(),
            Handler::Stop => self.stop(),
            Handler::Wait => self.wait(),
            Handler::Update => self.update(),
            Handler::Output => self.output(),
            Handler::Archive => self.archive(),
            Handler::Commit => self.commit(),
            Handler::Use => {
                self.permit_on_container()?;
                self.pass()
            }
            Handler::CreateExec => self.create_exec(),
            Handler::StartExec | Handler::UseExec => self.use_exec(),
            Handler::CreateVolume => self.create_volume(),
            Handler::RemoveVolume => self.remove_volume(),
            Handler::CreateNetwork => self.create_network(),
            Handler::RemoveNetwork => self.remove_network(),
            Handler::Connect => self.connect(),
            Handler::Pull => self.pull(),
            Handler::AddImage => self.add_image(),
            Handler::AskRegistry => self.ask_registry(),
            Handler::Login => self.log_in(),
            Handler::Push => self.push(),
            Handler::RemoveImage => self.remove_image(),
            Handler::Build => self.build(),
            Handler::BuildControl | Handler::BuildSession => self.open_buildkit(),
            Handler::Prune => self.prune(),
        }
    }
}
