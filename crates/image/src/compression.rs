//! Reads a stream that may be compressed. Media types are often wrong, so its first bytes decide.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::error::invalid;

const BUFFER_SIZE: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(start: &[u8]) -> io::Result<Self> {
        let unsupported = |name| invalid(format!("it is compressed with {name}; use gzip or zstd"));
        match start {
            [0x1f, 0x8b, ..] => Ok(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Ok(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Err(unsupported("xz")),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Err(unsupported("bzip2")),
            _ => Ok(Self::None),
        }
    }
}

pub fn decompress<'a>(stream: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut stream = BufReader::with_capacity(BUFFER_SIZE, stream);
    Ok(match Compression::of(stream.fill_buf()?)? {
        Compression::None => Box::new(stream),
        Compression::Gzip => Box::new(MultiGzDecoder::new(stream)),
        Compression::Zstd => Box::new(ZstdFrames { stream, decoder: FrameDecoder::new() }),
    })
}

/// ruzstd reads one frame. Podman's `zstd:chunked` writes one for each file, and some to skip.
struct ZstdFrames<R> {
    stream: R,
    decoder: FrameDecoder,
}

impl<R: BufRead> ZstdFrames<R> {
    fn start_frame(&mut self) -> io::Result<()> {
        match self.decoder.reset(&mut self.stream) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => io::copy(&mut (&mut self.stream).take(length.into()), &mut io::sink()).map(drop),
            other => other.map_err(io::Error::other),
        }
    }
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoder.can_collect() == 0 {
            if !self.decoder.is_finished() {
                let amount = BlockDecodingStrategy::UptoBytes(BUFFER_SIZE);
                self.decoder.decode_blocks(&mut self.stream, amount).map_err(io::Error::other)?;
            } else if self.stream.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.start_frame()?;
            }
        }
        self.decoder.read(buffer)
    }
}
