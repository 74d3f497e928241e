//! The framing of MySQL's packets.

use std::io;

use crate::proxy::pipe::Half;
use crate::proxy::statements::MAX_STATEMENT;

/// A packet of this length is continued by the next.
pub const MAX_PACKET: usize = 0xff_ffff;

// The first byte of a command.
pub const QUIT: u8 = 0x01;
pub const INIT_DB: u8 = 0x02;
pub const QUERY: u8 = 0x03;
pub const DROP_DB: u8 = 0x06;
pub const SHUTDOWN: u8 = 0x08;
pub const CHANGE_USER: u8 = 0x11;
pub const PREPARE: u8 = 0x16;
pub const EXECUTE: u8 = 0x17;
pub const SEND_LONG_DATA: u8 = 0x18;
pub const CLOSE_STATEMENT: u8 = 0x19;
pub const RESET_STATEMENT: u8 = 0x1a;
pub const RESET_CONNECTION: u8 = 0x1f;
pub const BULK_EXECUTE: u8 = 0xfa;
// The first byte of a reply.
pub const OK: u8 = 0x00;
pub const EOF: u8 = 0xfe;
pub const ERROR: u8 = 0xff;

pub fn packet(sequence: u8, payload: &[u8]) -> Vec<u8> {
    [&header(payload.len(), sequence), payload].concat()
}

pub fn header(length: usize, sequence: u8) -> [u8; 4] {
    let [a, b, c, _] = (length as u32).to_le_bytes();
    [a, b, c, sequence]
}

/// A packet's length and sequence number.
pub async fn read_header(pipe: &mut Half) -> io::Result<(usize, u8)> {
    let [a, b, c, sequence] = pipe.read_array().await?;
    Ok((u32::from_le_bytes([a, b, c, 0]) as usize, sequence))
}

/// Passes on a payload that begins with a packet of `length`, of which `start` has been read.
/// Returns the sequence number of its last packet.
pub async fn pass_payload(
    pipe: &mut Half,
    start: &[u8],
    mut length: usize,
    mut sequence: u8,
) -> io::Result<u8> {
    pipe.write(&header(length, sequence)).await?;
    pipe.write(start).await?;
    pipe.pass(length - start.len()).await?;
    while length == MAX_PACKET {
        (length, sequence) = read_header(pipe).await?;
        pipe.write(&header(length, sequence)).await?;
        pipe.pass(length).await?;
    }
    Ok(sequence)
}

/// A command, which may have come in several packets.
pub struct Command {
    /// Cut short if it is over the limit.
    pub payload: Vec<u8>,
    pub is_too_long: bool,
    /// The sequence number that the client expects of the reply.
    pub reply_sequence: u8,
}

impl Command {
    pub fn new(payload: Vec<u8>) -> Self {
        let reply_sequence = (payload.len() / MAX_PACKET + 1) as u8;
        Self { payload, is_too_long: false, reply_sequence }
    }

    pub async fn read(pipe: &mut Half, mut length: usize) -> io::Result<Self> {
        let mut command = Self { payload: Vec::new(), is_too_long: false, reply_sequence: 1 };
        loop {
            command.is_too_long |= command.payload.len() + length > MAX_STATEMENT;
            if command.is_too_long {
                pipe.discard(length).await?;
            } else {
                pipe.read_into(&mut command.payload, length).await?;
            }
            if length < MAX_PACKET {
                return Ok(command);
            }
            (length, _) = read_header(pipe).await?;
            command.reply_sequence = command.reply_sequence.wrapping_add(1);
        }
    }

    pub async fn write(&self, pipe: &mut Half) -> io::Result<()> {
        let mut rest = &self.payload[..];
        for sequence in 0..self.reply_sequence {
            let (packet, after) = rest.split_at(rest.len().min(MAX_PACKET));
            pipe.write(&header(packet.len(), sequence)).await?;
            pipe.write(packet).await?;
            rest = after;
        }
        Ok(())
    }
}
