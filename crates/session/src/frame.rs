//! Messages and raw data on one byte stream. The sender may be hostile, so each frame is bounded.
//!
//! A frame is two little-endian `u32`s, a stream number and a length, and then that many bytes.
//! The highest stream number marks a message, which is JSON.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most bytes in one frame of data.
pub const MAX_DATA_BYTES: usize = 64 << 10;
/// The most bytes in one message. A long command line must fit.
pub const MAX_MESSAGE_BYTES: usize = 8 << 20;
const MESSAGE: u32 = u32::MAX;

/// What one frame holds.
#[derive(Debug, PartialEq)]
pub enum Frame<T> {
    /// Bytes of the stream with this number.
    Data(u32, Vec<u8>),
    /// A message.
    Message(T),
}

/// The two directions of a connection.
pub fn split(connection: impl Into<OwnedFd>) -> io::Result<(Receiver, Sender)> {
    let file = File::from(connection.into());
    let sender = Sender(Arc::new(Mutex::new(file.try_clone()?)));
    Ok((Receiver(BufReader::new(file)), sender))
}

/// Writes whole frames, from any thread.
#[derive(Clone)]
pub struct Sender(Arc<Mutex<File>>);

impl Sender {
    /// Sends a message.
    pub fn message(&self, message: &impl Serialize) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        if json.len() > MAX_MESSAGE_BYTES {
            return Err(io::ErrorKind::ArgumentListTooLong.into());
        }
        self.data(MESSAGE, &json)
    }

    /// Sends at most [`MAX_DATA_BYTES`].
    pub fn data(&self, stream: u32, bytes: &[u8]) -> io::Result<()> {
        let header = [stream, bytes.len() as u32].map(u32::to_le_bytes);
        self.0.lock().write_all(&[header.as_flattened(), bytes].concat())
    }
}

/// Reads frames.
pub struct Receiver(BufReader<File>);

impl Receiver {
    /// The next frame. The end of the connection is an error too.
    pub fn frame<T: DeserializeOwned>(&mut self) -> io::Result<Frame<T>> {
        let mut header = [[0; 4]; 2];
        self.0.read_exact(header.as_flattened_mut())?;
        let [stream, length] = header.map(u32::from_le_bytes);
        let limit = if stream == MESSAGE { MAX_MESSAGE_BYTES } else { MAX_DATA_BYTES };
        if length as usize > limit {
            return Err(invalid("a frame is too long"));
        }
        let mut bytes = vec![0; length as usize];
        self.0.read_exact(&mut bytes)?;
        if stream != MESSAGE {
            return Ok(Frame::Data(stream, bytes));
        }
        // The parser's own error would quote the sender's text.
        let message = serde_json::from_slice(&bytes);
        message.map(Frame::Message).map_err(|_| invalid("a message is not understood"))
    }

    /// The next frame, which must be a message.
    pub fn message<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        match self.frame()? {
            Frame::Message(message) => Ok(message),
            Frame::Data(..) => Err(invalid("data came in place of a message")),
        }
    }
}

/// The error for a peer that breaks the protocol.
pub fn invalid(what: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    fn receive(header: [u32; 2], body: &[u8]) -> io::Result<Frame<Vec<u8>>> {
        let (mut far, near) = UnixStream::pair().unwrap();
        far.write_all(header.map(u32::to_le_bytes).as_flattened()).unwrap();
        far.write_all(body).unwrap();
        drop(far);
        split(near).unwrap().0.frame()
    }

    #[test]
    fn data_and_messages_are_told_apart() {
        assert_eq!(receive([7, 3], b"[1]").unwrap(), Frame::Data(7, b"[1]".to_vec()));
        assert_eq!(receive([MESSAGE, 3], b"[1]").unwrap(), Frame::Message(vec![1]));
    }

    #[test]
    fn bad_frames_are_errors() {
        let cases: [(&str, [u32; 2], &[u8], io::ErrorKind); 4] = [
            ("long data", [1, MAX_DATA_BYTES as u32 + 1], b"", io::ErrorKind::InvalidData),
            ("long message", [MESSAGE, u32::MAX], b"", io::ErrorKind::InvalidData),
            ("not JSON", [MESSAGE, 2], b"\x1b[", io::ErrorKind::InvalidData),
            ("cut short", [1, 5], b"ab", io::ErrorKind::UnexpectedEof),
        ];
        for (name, header, body, kind) in cases {
            assert_eq!(receive(header, body).unwrap_err().kind(), kind, "{name}");
        }
    }
}
