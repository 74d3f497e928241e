//! Sends that can name a destination.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketType};

use super::address::{self, Address, Outgoing};
use crate::backend::Reply;
use crate::guard::Call;
use crate::socket::Socket;

/// A stream takes the rest in a later call, and no datagram is this long.
const MAX_BYTES: usize = 4 << 20;
const MAX_CONTROL: u64 = 128 << 10;
const MESSAGE_HEADER: u64 = 56;
const CONTROL_HEADER: usize = 16;

struct Message {
    name: Vec<u8>,
    spans: Vec<(u64, u64)>,
    control: Vec<u8>,
}

/// The words of a `msghdr`.
type Header = [u64; 7];

impl Message {
    fn read(
        call: &Call<'_>,
        [name, name_length, spans, span_count, control, control_length, _]: Header,
    ) -> Result<Self> {
        if control_length > MAX_CONTROL {
            return Err(Errno::NOBUFS);
        }
        Ok(Self {
            name: address::read(
                call,
                name,
                if name == 0 { 0 } else { (name_length as i32).min(128) },
            )?,
            spans: call.caller.read_spans(spans, span_count)?,
            control: call.caller.read(control, control_length as usize)?,
        })
    }

    fn send(mut self, call: &Call<'_>, socket: &Socket, flags: i32) -> Result<i64> {
        let mut data = Vec::new();
        for &(address, length) in &self.spans {
            data.extend(call.caller.read(address, (length as usize).min(MAX_BYTES - data.len()))?);
        }
        // These stay open until the message has been sent.
        let _copies = if socket.family == AddressFamily::UNIX {
            translate(call, &mut self.control)?
        } else {
            Vec::new()
        };
        let perform = |name: &[u8]| {
            call.check_waiting()?;
            call.may_block(|| {
                reins_sys::socket::send(
                    socket.file.as_fd(),
                    name,
                    &data,
                    &self.control,
                    flags | libc::MSG_NOSIGNAL,
                )
            })
        };
        let sent = if self.name.is_empty() || socket.kind != SocketType::DGRAM {
            perform(&self.name)
        } else {
            let outgoing =
                Outgoing { call, socket, raw: &self.name, has_data: true, perform: &perform };
            match outgoing.reach(&Address::parse(socket, &self.name)?) {
                // Sending a datagram to a closed port succeeds.
                Err(Errno::CONNREFUSED) if socket.family != AddressFamily::UNIX => {
                    Ok(data.len() as i64)
                }
                other => other,
            }
        };
        if sent == Err(Errno::PIPE)
            && flags & libc::MSG_NOSIGNAL == 0
            && socket.kind == SocketType::STREAM
        {
            call.caller.raise(call.context, libc::SIGPIPE);
        }
        sent
    }
}

/// Swaps the caller's descriptor numbers and process id for the supervisor's own.
fn translate(call: &Call<'_>, mut control: &mut [u8]) -> Result<Vec<OwnedFd>> {
    let mut copies = Vec::new();
    while let Some(header) = control.first_chunk::<CONTROL_HEADER>() {
        let length = u64::from_ne_bytes(header.as_chunks().0[0]) as usize;
        let [level, kind] = [2, 3].map(|index| i32::from_ne_bytes(header.as_chunks().0[index]));
        let numbers =
            control.get_mut(CONTROL_HEADER..length).ok_or(Errno::INVAL)?.as_chunks_mut().0;
        match (level, kind, numbers) {
            (libc::SOL_SOCKET, libc::SCM_RIGHTS, numbers) => {
                for number in numbers {
                    let file = call.caller.descriptor(call.context, i32::from_ne_bytes(*number))?;
                    *number = file.as_raw_fd().to_ne_bytes();
                    copies.push(file);
                }
            }
            (libc::SOL_SOCKET, libc::SCM_CREDENTIALS, [pid, ..]) => {
                *pid = std::process::id().to_ne_bytes()
            }
            _ => {}
        }
        control = control.get_mut(length.next_multiple_of(8)..).unwrap_or_default();
    }
    Ok(copies)
}

/// Whether the kernel can be left to it. If another thread then adds a destination, Landlock
/// refuses that; where it cannot, only a stream socket is safe, since that ignores any.
fn may_continue(call: &Call<'_>, headers: &[Header]) -> Result<bool> {
    if call.context.traps.landlock_confines_sends() {
        return Ok(headers.iter().all(|header| header[0] == 0 || header[1] as u32 == 0));
    }
    let socket = Socket::new(call.descriptor(0)?)?;
    Ok(socket.family == AddressFamily::UNIX && socket.kind != SocketType::DGRAM)
}

pub fn sendto(call: &Call<'_>) -> Result<Reply> {
    let name = address::read(call, call.args[4], call.int(5))?;
    let message = Message { name, spans: vec![(call.args[1], call.args[2])], control: Vec::new() };
    message.send(call, &Socket::new(call.descriptor(0)?)?, call.int(3)).map(Reply::Value)
}

pub fn sendmsg(call: &Call<'_>) -> Result<Reply> {
    let header = call.caller.read_words(call.args[1])?;
    if may_continue(call, &[header])? {
        return Ok(Reply::Continue);
    }
    Message::read(call, header)?
        .send(call, &Socket::new(call.descriptor(0)?)?, call.int(2))
        .map(Reply::Value)
}

pub fn sendmmsg(call: &Call<'_>) -> Result<Reply> {
    let entry = |index: u32| call.args[1].wrapping_add(u64::from(index) * (MESSAGE_HEADER + 8));
    let headers = (0..call.bits(2).min(1024))
        .map(|index| call.caller.read_words(entry(index)))
        .collect::<Result<Vec<_>>>()?;
    if may_continue(call, &headers)? {
        return Ok(Reply::Continue);
    }
    let socket = Socket::new(call.descriptor(0)?)?;
    for (index, header) in (0..).zip(&headers) {
        match Message::read(call, *header)
            .and_then(|message| message.send(call, &socket, call.int(3)))
        {
            Ok(count) => {
                call.caller.write(entry(index) + MESSAGE_HEADER, &(count as u32).to_ne_bytes())?
            }
            Err(errno) if index == 0 => return Err(errno),
            Err(_) => return Ok(Reply::Value(index.into())),
        }
    }
    Ok(Reply::Value(headers.len() as i64))
}
