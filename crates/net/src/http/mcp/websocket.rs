//! MCP over a WebSocket. Its messages become lines, for the relay of standard streams.

use std::io;
use std::sync::Arc;

use reins_jsonrpc::MAX_MESSAGE_BYTES;
use reins_mcp::{Gate, Relay, StrayOutput, Streams};
use rustix::rand::{GetRandomFlags, getrandom};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tokio::net::unix::pipe;
use tokio::sync::Mutex;

use crate::stream::Stream;

/// The first byte of a frame (RFC 6455, section 5.2).
const FINAL: u8 = 0x80;
const CONTROL: u8 = 0x08;
const TEXT: u8 = 0x01;
/// The second byte.
const MASKED: u8 = 0x80;
const LENGTH_IN_16_BITS: u8 = 126;
const LENGTH_IN_64_BITS: u8 = 127;

struct FrameWriter {
    stream: Mutex<WriteHalf<Stream>>,
    /// Frames to a server are masked.
    is_to_server: bool,
}

/// Serves a connection that has been upgraded, with no extension, until either side ends it.
pub async fn relay(client: Stream, server: Stream, gate: Arc<dyn Gate>) -> io::Result<()> {
    let (client_lines, from_client) = pipe::pipe()?;
    let (to_client, lines_for_client) = pipe::pipe()?;
    let (server_lines, from_server) = pipe::pipe()?;
    let (to_server, lines_for_server) = pipe::pipe()?;
    let streams = Streams {
        from_client: from_client.into_blocking_fd()?,
        to_client: to_client.into_blocking_fd()?,
        from_server: from_server.into_blocking_fd()?,
        to_server: to_server.into_blocking_fd()?,
    };
    Relay::start(streams, gate, StrayOutput::ToClient)?;

    let (client_frames, client) = tokio::io::split(client);
    let (server_frames, server) = tokio::io::split(server);
    let client = FrameWriter { stream: client.into(), is_to_server: false };
    let server = FrameWriter { stream: server.into(), is_to_server: true };
    // When the server ends, the client is still sent the relay's last lines.
    let from_server = async {
        tokio::select! {
            _ = frames_to_lines(server_frames, server_lines, &client) => {}
            _ = lines_to_frames(lines_for_server, &server) => {}
        }
        std::future::pending().await
    };
    tokio::select! {
        outcome = frames_to_lines(client_frames, client_lines, &server) => outcome,
        outcome = lines_to_frames(lines_for_client, &client) => outcome,
        never = from_server => never,
    }
}

/// Control frames, such as a ping, go straight to the other side.
async fn frames_to_lines(
    frames: ReadHalf<Stream>,
    mut lines: pipe::Sender,
    other_side: &FrameWriter,
) -> io::Result<()> {
    let mut frames = BufReader::new(frames);
    loop {
        let (first, mut payload) = read_frame(&mut frames).await?;
        if first & CONTROL != 0 {
            other_side.write(first, payload).await?;
            continue;
        }
        // In JSON, a line feed can only be white space.
        payload.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
        if first & FINAL != 0 {
            payload.push(b'\n');
        }
        lines.write_all(&payload).await?;
    }
}

async fn lines_to_frames(lines: pipe::Receiver, writer: &FrameWriter) -> io::Result<()> {
    let mut lines = BufReader::new(lines).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        writer.write(FINAL | TEXT, line).await?;
    }
    Ok(())
}

/// Its first byte, and its payload without the mask.
async fn read_frame(frames: &mut BufReader<ReadHalf<Stream>>) -> io::Result<(u8, Vec<u8>)> {
    let [first, second] = frames.read_u16().await?.to_be_bytes();
    let length = match second & !MASKED {
        LENGTH_IN_16_BITS => frames.read_u16().await?.into(),
        LENGTH_IN_64_BITS => frames.read_u64().await?,
        short => short.into(),
    };
    if length > MAX_MESSAGE_BYTES as u64 {
        return Err(io::Error::other("a WebSocket frame is over the limit of a message"));
    }
    let mask = if second & MASKED != 0 { frames.read_u32().await? } else { 0 };
    let mut payload = vec![0; length as usize];
    frames.read_exact(&mut payload).await?;
    apply_mask(mask.to_be_bytes(), &mut payload);
    Ok((first, payload))
}

fn apply_mask(mask: [u8; 4], payload: &mut [u8]) {
    payload.iter_mut().zip(mask.iter().cycle()).for_each(|(byte, key)| *byte ^= key);
}

impl FrameWriter {
    async fn write(&self, first: u8, mut payload: Vec<u8>) -> io::Result<()> {
        let (second, length) = match u16::try_from(payload.len()) {
            Ok(short) if short < LENGTH_IN_16_BITS.into() => (short as u8, Vec::new()),
            Ok(length) => (LENGTH_IN_16_BITS, length.to_be_bytes().to_vec()),
            Err(_) => (LENGTH_IN_64_BITS, (payload.len() as u64).to_be_bytes().to_vec()),
        };
        let mut frame = [vec![first, second], length].concat();
        if self.is_to_server {
            let mut mask = [0; 4];
            getrandom(&mut mask, GetRandomFlags::empty())?;
            apply_mask(mask, &mut payload);
            frame[1] |= MASKED;
            frame.extend(mask);
        }
        frame.extend(payload);
        let mut stream = self.stream.lock().await;
        stream.write_all(&frame).await?;
        stream.flush().await
    }
}
