//! The framing of MySQL's packets.

use std::io;

use crate::proxy::pipe::Half;

/// A packet of this length is continued by the next.
pub const MAX_PACKET: usize = 0xff_ffff;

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

