//! `--private-ports`: a server is bound to another port than it asked for, and the run does not
//! notice. Verdicts and records go by the port that was asked for.

use std::net::SocketAddr;

use reins_model::Transport;
use rustix::io::Result;
use rustix::net::{self, SocketAddrAny};

use super::address;
use crate::backend::Reply;
use crate::diag::is_local;
use crate::guard::Call;
use crate::socket::Socket;
use crate::state::MAX_PRIVATE_PORTS;

/// The port to bind, for a caller that asks for `asked`.
pub fn port_to_bind(call: &Call<'_>, socket: &Socket, asked: u16) -> Result<u16> {
    let ports = &call.context.private_ports;
    if !applies_to(call, socket)
        || asked == 0
        || ports.is_ephemeral(asked)
        || call.guard.needs_real_ports(call)
    {
        return Ok(asked);
    }
    ports.assign(asked).inspect_err(|_| {
        let line = format!("no private port is left for {asked}; a run gets {MAX_PRIVATE_PORTS}");
        call.guard.explain(&line, call);
    })
}

/// Called after a `bind` to port 0. Tests find a free port that way, and bind it again by number.
pub fn note_ephemeral(call: &Call<'_>, socket: &Socket) {
    if applies_to(call, socket)
        && let Some(address) = socket.local_address()
    {
        call.context.private_ports.note_ephemeral(address.port());
    }
}

/// Called after a `listen`.
pub fn note_listening(call: &Call<'_>, socket: &Socket) {
    let ports = &call.context.private_ports;
    if let Some(real) = socket.local_address()
        && let Some(asked) = ports.asked_port(real.port())
        && ports.note_listening(asked)
    {
        call.guard.mapped_port(asked, real.port(), call);
    }
}

/// The socket's own address, with the port that the run asked for.
pub fn asked_address(call: &Call<'_>, socket: &Socket) -> Option<SocketAddr> {
    let mut address = socket.local_address()?;
    if let Some(asked) = call.context.private_ports.asked_port(address.port()) {
        address.set_port(asked);
    }
    Some(address)
}

/// Where a connection to `to` really goes, if that is one of the run's private ports.
pub fn real_destination(call: &Call<'_>, socket: &Socket, to: SocketAddr) -> Option<SocketAddr> {
    if !applies_to(call, socket) {
        return None;
    }
    let mut real = to;
    real.set_port(call.context.private_ports.real_port_of_server(to.port())?);
    is_local(to).then_some(real)
}

pub fn getsockname(call: &Call<'_>) -> Result<Reply> {
    report_address(call, |socket| net::getsockname(&socket.file).ok())
}

pub fn getpeername(call: &Call<'_>) -> Result<Reply> {
    report_address(call, |socket| net::getpeername(&socket.file).ok()?)
}

/// Dev servers compare the port that they got with the one that they asked for.
fn report_address(call: &Call<'_>, find: fn(&Socket) -> Option<SocketAddrAny>) -> Result<Reply> {
    let Ok(socket) = call.descriptor(0).and_then(Socket::new) else { return Ok(Reply::Continue) };
    let Some(asked) = find(&socket).and_then(|real| as_asked(call, &socket, real)) else {
        return Ok(Reply::Continue);
    };
    address::write(call, &address::inet(socket.family, asked), call.args[1], call.args[2])?;
    Ok(Reply::Value(0))
}

/// `None` unless `real` is one of the run's private ports.
fn as_asked(call: &Call<'_>, socket: &Socket, real: SocketAddrAny) -> Option<SocketAddr> {
    let real = SocketAddr::try_from(real).ok()?;
    let asked = call.context.private_ports.asked_port(real.port())?;
    let address = SocketAddr::new(real.ip().to_canonical(), asked);
    let is_private =
        applies_to(call, socket) && is_local(address) && !socket.is_in_private_network();
    is_private.then_some(address)
}

fn applies_to(call: &Call<'_>, socket: &Socket) -> bool {
    call.context.traps.private_ports && socket.transport() == Transport::Tcp
}
